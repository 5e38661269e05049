import re
import sys
import types

import pytest

import onlinrel_jax as ol
from docs import write_api
from tests.helpers import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
@pytest.mark.slow
def test_the_examples_give_a_result(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "example", example := types.ModuleType("example"))
    exec("\n".join(blocks(page, "python")), vars(example))
    assert example.result["reward"].max() > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current_and_whole():
    page = write_api.PAGE.read_text(encoding="utf-8")
    assert page == write_api.page(), "run python docs/write_api.py"
    assert set(re.findall(r"### `(\w+)", page)) == set(ol.__all__) - {"__version__"}
