"""Records what a release offers and stores, so that test_released.py can hold later code to it.

Run it once, with a checkout of the release installed:

    python tests/released/record.py tests/released/COMMIT
"""

import argparse
import dataclasses
import enum
import importlib
import inspect
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import onlinrel_jax as ol
from onlinrel_jax.cli.main import COMMANDS
from onlinrel_jax.policies.catalog import POLICIES

STUDY = """
horizon = 30
instances = 3
seeds = 2
record = 3

[environment]
dim = 2
arms = 3

[policies.OnLinRel]

[policies.ucb]
kind = "LinUCB"

[sweep]
horizon = [20, 30]
"environment.noise_sd" = [0.1, 1]
"policies.ucb.alpha" = [0.5, 2]
"""
RUNS = {"instances": 3, "seeds": 2, "record": 3, "progress": False}
ROWS = np.sin(np.arange(1200.0) ** 2).reshape(600, 2)
ARMS = np.array([[1, 0], [0, 1], [0.6, 0.7]])
CHECKOUT = Path(ol.__file__).parent.parent
PROTOCOLS = ol.Learner, ol.Policy, ol.IndexPolicy, ol.OptimisticPolicy, ol.Rule, ol.IndexRule
PROTOCOLS += ol.Environment, ol.Metric, ol.SumMetric


def results(study_file):
    """One result of each kind."""
    policies, bandit = [ol.OnLinRel(), ol.LinUCB()], ol.LinearBandit(2, 3)
    arms = np.arange(600) % 2
    log = ol.LoggedBandit(arms, (ROWS[:, 0] > 0) == arms, features=ROWS, uniform=True)
    with tempfile.TemporaryDirectory() as out:
        return {
            "plain": ol.simulate(policies, bandit, 30, traces=["arm", "width", "residual"], **RUNS),
            "summary": ol.simulate(policies, bandit, 30, summary=True, **RUNS),
            "log": ol.simulate([ol.LinUCB(), ol.Uniform()], log, 30, **RUNS),
            "study": ol.Study.from_file(study_file).run(out, progress=False),
        }


def learners():
    """Every policy, and each wrapper."""
    small = {"IDS": {"samples": 8}, "KernelUCB": {"budget": 4}, "NeuralLinear": {"width": 4}}
    small |= {"SlidingWindowLinUCB": {"window": 8}, "OnLinRel": {"residual": True}}
    explorer = ol.Composed(ol.OFUL(), ol.Epsilon(1))
    return {name: kind(**small.get(name, {})) for name, kind in POLICIES.items()} | {
        "UntilCertain": ol.UntilCertain(explorer, tolerance=0.1),
        "PerArm": ol.PerArm(ol.LinRel()),
        "Staged": ol.Staged(ol.Ridge()),
        "WarmStart": ol.WarmStart(ol.OFUL(), features=ARMS, rewards=[1, 0, 1]),
    }


def games():
    """The arguments of simulations whose states are kept."""
    clicks = {"features": ARMS, "theta": [0.8, 0.3], "noise": "bernoulli"}
    return {
        "states": (learners(), ol.LinearBandit(**clicks), 30),
        "delayed": ([ol.OFUL(), ol.SupLinRel()], ol.LinearBandit(**clicks, delay=2, batch=3), 30),
        "noisy": (ol.OFUL(), ol.LinearBandit(2, 3, noise_sd=3), 30),
    }


def played_on(agent, rounds):
    """The arms of some more rounds."""
    arms = []
    for _ in range(rounds):
        arms.append(agent.select(ARMS))
        agent.update(float(ROWS[agent.round, 0] < ARMS[arms[-1]][0]))
    return arms


def save_states(folder):
    """Stopped simulations and agents, and what came of each when it went on."""
    outcomes, options = {}, {"seeds": 2, "record": 3, "dtype": "float64", "progress": False}
    with tempfile.TemporaryDirectory() as files:
        for name, game in games().items():
            half = ol.simulate(*game, until=17, keep_states=True, **options)
            ol.save(half, f"{files}/{name}.nc")
            whole = ol.simulate(*game, resume=half, progress=False)
            outcomes[name] = whole["regret"].values.tolist()
        for name, policy in (learners() | {"adam": ol.LangevinTS(optimizer="adam")}).items():
            agent = ol.Agent(policy, dim=2, arms=3, horizon=30, seed=4, dtype="float64")
            played_on(agent, 9)
            agent.save(f"{files}/agent {name}.nc")
            outcomes[f"agent {name}"] = played_on(agent, 12)
        agent = ol.Agent(ol.SupLinRel(), dim=2, arms=3, horizon=30)
        agent.choose(ARMS), agent.choose(ARMS[:2]), agent.save(f"{files}/open choices.nc")
        shutil.make_archive(str(folder / "states"), "zip", files)
    return outcomes


def statistics(result):
    metric = "reward" if "log_error" in result else "regret"
    summary, paired = ol.summarize(result, metric=metric), ol.compare(result, metric=metric)
    columns = {name: summary[name] for name in ("mean", "se", "low", "high", "median", "round")}
    columns |= {f"paired {name}": paired[name] for name in ("difference", "se", "p_adjusted")}
    return {name: column.tolist() for name, column in columns.items()}


def draws():
    """Of `ol.random`, and of environments as a policy meets them under a root seed."""
    key = jax.random.key(7)
    drawn = {
        "bits": ol.random.bits(key, (3,)),
        "uniform": ol.random.uniform(key, (3,)),
        "normal": ol.random.normal(key, (3,)),
        "student": ol.random.student(key, 3, (3,)),
        "split": jax.random.key_data(ol.random.split(key)),
        "fold_in": jax.random.key_data(ol.random.fold_in(key, 5)),
    }
    run = {"instance": 5, "seed": 3, "root_seed": 2**40 + 1}
    environments = {
        "fresh arms": ol.LinearBandit(2, 3),
        "fixed arms": ol.LinearBandit(2, 3, fixed_arms=True),
        "clicks": ol.LinearBandit(2, 3, noise="bernoulli", link="logistic"),
        "table": ol.ClassificationBandit(ROWS, ROWS.argmax(1)),
    }
    drawn |= {name: ol.export_log(ol.Uniform(), x, 4, **run) for name, x in environments.items()}
    return {name: np.asarray(values, float).ravel().tolist() for name, values in drawn.items()}


def _parameters(function):
    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if isinstance(value, str | int | float | tuple | None) else "optional"

    parameters = inspect.signature(function).parameters.values()
    return [f"{each.name} {each.kind.name} {default(each.default)}" for each in parameters]


def names():
    """Every public name, with its parameters if it is called."""
    found = {name: getattr(ol, name) for name in ol.__all__}
    for name in ("normal", "uniform", "student", "bits", "split", "fold_in"):
        found[f"random.{name}"] = getattr(ol.random, name)
    for name, kind in list(found.items()):
        if inspect.isclass(kind) and not issubclass(kind, Exception):
            fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
            members = dict.fromkeys(x.name for x in fields) | dict(inspect.getmembers(kind))
            found |= {f"{name}.{k}": x for k, x in members.items() if not k.startswith("_")}

    def is_called(value):
        ours = getattr(value, "__module__", "").startswith("onlinrel_jax")
        # Their parameters are Python's, and change with its version.
        is_pythons = inspect.isclass(value) and issubclass(value, Exception | enum.Enum)
        return ours and callable(value) and not is_pythons

    return {name: _parameters(x) if is_called(x) else [] for name, x in sorted(found.items())}


def pages():
    """The manual, by file name."""
    found = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
    return {x.name: x.read_text(encoding="utf-8") for x in found if x.name != "architecture.md"}


def shown_names():
    """Those of `names` that the manual shows. A built-in part's hooks are not among them."""
    manual = " ".join(pages().values())

    def is_shown(owner, member):
        kind = getattr(ol, owner)
        if not member or not inspect.isclass(kind):
            return True
        if not issubclass(kind, ol.Learner.__base__):
            return re.search(rf"[.`]{member}\b", manual) or re.search(
                rf"\b{member}\b", kind.__doc__
            )
        is_hook = kind in PROTOCOLS and member in vars(kind)
        is_setting = member in inspect.signature(kind).parameters
        is_hook = is_hook and re.search(rf"(`|def ){member}[(`]", manual)
        is_own = not any(hasattr(protocol, member) for protocol in PROTOCOLS)
        return is_setting or is_hook or (is_own and re.search(rf"\.{member}\b", manual))

    return {name: x for name, x in names().items() if is_shown(*name.partition(".")[::2])}


def examples():
    """Each page's Python, as one program."""
    blocks = {k: re.findall(r"```python\n(.*?)```", x, re.DOTALL) for k, x in pages().items()}
    return {name: "\n".join(own) for name, own in blocks.items() if own}


def flags():
    """Each command's arguments, with their defaults and choices."""
    found = {}
    for command, (name, _) in COMMANDS.items():
        module = importlib.import_module(f"onlinrel_jax.cli.{name}")
        module.add_arguments(parser := argparse.ArgumentParser(add_help=False))
        for action in parser._actions:
            for flag in action.option_strings or [action.dest]:
                found[f"{command} {flag}"] = [str(action.default), *map(str, action.choices or ())]
    return found


def main(folder):
    folder.mkdir()
    (folder / "study.toml").write_text(STUDY.lstrip())
    made = results(folder / "study.toml")
    for name, result in made.items():
        ol.save(result, folder / f"{name}.nc")
    tables = {name: statistics(result) for name, result in made.items()}
    records = {"names": shown_names(), "flags": flags(), "draws": draws(), "statistics": tables}
    records |= {"examples": examples(), "outcomes": save_states(folder)}
    for name, record in records.items():
        write(folder / f"{name}.json", record)


def write(path, record):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
