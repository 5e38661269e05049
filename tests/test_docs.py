import json
import re
import sys
import types

import pytest

from tests.helpers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def programs():
    """Each page's Python, today and in every release. What has not changed is run once."""
    names = {}
    for path in ROOT.glob("tests/released/*/examples.json"):
        released = json.loads(path.read_text())
        names |= {code: f"{path.parent.name}-{page}" for page, code in released.items()}
    names |= {"\n".join(blocks(page, "python")): page.name for page in PAGES}
    return [pytest.param(code, id=name) for code, name in names.items() if code]


@pytest.mark.parametrize("program", programs())
@pytest.mark.slow
def test_the_examples_give_a_result(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", example := types.ModuleType("example"))
    exec(program, vars(example))
    assert example.result["regret" if "regret" in example.result else "reward"].max() > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
