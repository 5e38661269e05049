"""Builds the manual and the API reference: sphinx-build -W docs site"""

import re

import onlinrel_jax as ol
from onlinrel_jax.policies.catalog import GAME_POLICIES, POLICIES

project, release = "onlinrel-jax", ol.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", project
myst_enable_extensions, myst_heading_anchors = ["html_image"], 3
default_role = "code"  # Docstrings mark code as Markdown does.
napoleon_use_ivar = True
napoleon_custom_sections = [("Warns", "params_style")]
autodoc_typehints, autodoc_member_order = "none", "bysource"
autodoc_inherit_docstrings, add_module_names = False, False

CONTENTS = {
    "Experiments": "first-experiment environments choosing policies extending own-loop tuning "
    "worst-cases metrics states studies",
    "Other games": "lists duels ball budgets users",
    "Real data": "data ratings logs files",
    "Trials": "trials",
    "For the paper": "statistics figures reproductions",
    "OnLinRel": "algorithms theory field",
    "Reference": "performance native gpu results api architecture",
}
FOLDERS = {
    "runtime": "Simulating",
    "backend": "Simulating",
    "engine": "Simulating",
    "agent": "Stepping by hand",
    "search": "Tuning and searching",
    "study": "Studies",
    "offline": "Logs",
    "trials": "Adaptive trials",
    "analysis": "Statistics, figures and files",
    "environments": "Environments",
    "metrics": "Environments",
    "policies": "Policies",
    "parts": "Parts of policies",
    "papers": "The OnLinRel paper",
    "core": "Protocols and errors",
}
# The classes that users subclass or call, whose methods are listed too.
WITH_METHODS = """Learner Policy IndexPolicy OptimisticPolicy Rule IndexRule Environment Metric
    SumMetric Latest Agent Study PaperTable TrialPlan ClassificationBandit LoggedBandit
    RatingsBandit""".split()  # noqa: SIM905


def api_reference() -> str:
    """Every public name, under the folder that it comes from."""
    sections: dict[str, list[str]] = {title: [] for title in FOLDERS.values()}
    for name in sorted(set(ol.__all__) - {"__version__", "random"}):
        value = getattr(ol, name)
        folder = value.__module__.split(".")[1]
        title = (
            "Parts of policies"
            if folder == "policies" and name not in POLICIES | GAME_POLICIES
            else FOLDERS[folder]
        )
        directive = "autoclass" if isinstance(value, type) else "autofunction"
        members = "\n   :members:" * (name in WITH_METHODS)
        members = "\n   :members: init, step, read, check" if name == "Game" else members
        sections[title].append(f".. {directive}:: onlinrel_jax.{name}{members}")
    draws = "normal uniform student gamma heads bits split fold_in".split()  # noqa: SIM905
    sections["Random numbers"] = [f".. autofunction:: onlinrel_jax.core.random.{x}" for x in draws]
    fence = "\n\n## {}\n\n```{{eval-rst}}\n{}\n```"
    return "".join(fence.format(title, "\n\n".join(own)) for title, own in sections.items())


def complete_page(app, name, source):
    """What only the site has, so that the pages also read well as plain Markdown."""
    if name == "api":
        source[0] += api_reference()
    if name == "index":
        for caption, pages in CONTENTS.items():
            listed = "\n".join(pages.split())
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{listed}\n```\n"


def keep_equations(app, what, name, value, options, lines):
    """An indented paragraph is an equation, which must not be read as markup."""
    text = re.sub(r"\n\n(?=    \S)", "\n\n::\n\n", "\n".join(lines))
    lines[:] = text.split("\n")


def setup(app):
    app.connect("source-read", complete_page)
    app.connect("autodoc-process-docstring", keep_equations, priority=100)
