"""Writes api.md from the docstrings. A test fails when that page is out of date.

python docs/write_api.py
"""

import enum
import inspect
import operator
import re
import textwrap
from pathlib import Path
from typing import Any

import onlinrel_jax as ol
from onlinrel_jax.policies.catalog import PARTS, POLICIES

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

All names are in `onlinrel_jax`, here `ol`. Its submodules are private, but for `ol.random`.
`help(ol.NAME)` adds examples, and `onlinrel COMMAND --help` lists a command's flags. This page is
written from the docstrings by `python docs/write_api.py`."""
SECTIONS = {
    "Simulating": """simulate grid saved_state SavedState inspect_run inspect_instance
        cache_compilations""",
    "Stepping by hand": """Agent Agent.select Agent.choose Decision Agent.update Agent.observe
        Agent.observe_many Agent.explain Agent.probabilities Agent.recommend Agent.should_stop
        Agent.saved_state Agent.save Agent.load""",
    "Sweeping and tuning": "Study Study.from_file Study.cost Study.run tune",
    "Statistics and files": "band summarize compare report save load",
    "Figures": """plot_regret plot_sweep plot_heatmap plot_differences plot_intervals
        figure2_policies plot_figure2""",
    "Policies": " ".join(POLICIES),
    "Parts of policies": " ".join(PARTS),
    "Environments": """LinearBandit ArrayBandit ClassificationBandit ClassificationBandit.from_file
        LoggedBandit LoggedBandit.from_file export_log Corrupted Tiring EndOfOptimism HardBestArm
        SparseBandit SharedContext Heteroscedastic CosineBandit""",
    "Theory": "regret_bound plot_bound estimate_c coefficients plot_coefficients",
    "Extending": """Policy IndexPolicy OptimisticPolicy Problem Offer Choice Feedback Bounds
        Learner Need Rule IndexRule Belief Metric SumMetric Step
        best_arm Environment Round any_run random.normal random.uniform random.student random.bits
        random.gamma random.heads random.split random.fold_in""",
    "Errors": "OnLinRelError SettingError SimulationError PolicyWarning",
}


def call_of(name: str, value: Any) -> str:
    """The signature without annotations, or nothing for what is subclassed or caught."""
    is_named_only = inspect.isclass(value) and issubclass(value, Exception | enum.Enum)
    if inspect.isabstract(value) or is_named_only:
        return ""

    def plain(each: inspect.Parameter) -> inspect.Parameter:
        default = ... if inspect.isfunction(each.default) else each.default
        return each.replace(annotation=each.empty, default=default)

    parameters = inspect.signature(value).parameters
    bare = inspect.Signature([plain(each) for key, each in parameters.items() if key != "self"])
    call = f"{name}{bare}".replace("Ellipsis", "...")
    return f"```text\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```"


def paragraphs_of(value: Any) -> list[str]:
    text = (inspect.getdoc(value) or "").partition("\n\nExample:")[0]
    paragraphs = []
    for paragraph in text.split("\n\n"):
        if match := re.fullmatch(r"(Args|Attributes|Returns|Raises|Warns):\n(.*)", paragraph, re.S):
            body = re.sub(r"(?m)^([\w, ]+):", r"- `\1`:", textwrap.dedent(match[2]))
            title = "" if match[1] == "Args" else f"{match[1]}:\n\n"
            paragraph = title + body.replace("\n    ", "\n  ")
        paragraphs.append(paragraph)
    return paragraphs


def page() -> str:
    links = (f"[{title}](#{title.lower().replace(' ', '-')})" for title in SECTIONS)
    parts = [INTRODUCTION, " ·\n".join(links)]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names.split():
            value = operator.attrgetter(name)(ol)
            parts += [f"### `{name}`", call_of(name, value), *paragraphs_of(value)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
