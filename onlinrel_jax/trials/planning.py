"""`plan_trial`: how many participants a design needs, and what its analysis will be worth."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.analysis.plots.layout import NewFigure, pyplot_figure
from onlinrel_jax.analysis.plots.plans import plot_plan
from onlinrel_jax.core.checks import as_count, check_choice, check_kind, check_number
from onlinrel_jax.core.component import changed
from onlinrel_jax.core.environment import Environment, Round
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Latest, Step
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.result import STOPPED_AFTER
from onlinrel_jax.data.columns import as_list
from onlinrel_jax.environments.wrapping import Wrapping
from onlinrel_jax.policies.uniform import Uniform
from onlinrel_jax.runtime.progress import ProgressBar
from onlinrel_jax.runtime.request import with_labels
from onlinrel_jax.runtime.simulate import simulate
from onlinrel_jax.trials.arms import METHODS, estimate_arms
from onlinrel_jax.trials.power import Analysed, figures
from onlinrel_jax.trials.records import Unsuitable
from onlinrel_jax.vetting.tracer import tracing_once

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROUNDS_AT_ONCE = 2**21
_FEWEST_BEYOND_THRESHOLD = 5
_OF_SIMULATE = ("root_seed", "dtype", "device")
_OF_ANALYSIS = ("allocation", "decay", "batch", "reward_range")


@dataclasses.dataclass(frozen=True, repr=False)
class TrialPlan:
    """What `plan_trial` found.

    Attributes:
        table: a row for each (design, method, size). Each figure has its Monte-Carlo standard error
            beside it, as `power_se`. docs/trials.md says what the columns are.
        smallest: for each (design, method), the `size` at which the calibrated test has the wanted
            power, and its `se`. Where that lies outside the sizes that were tried they are NaN, and
            `remark` says on which side.
        comparison: which arm is tested against which.
        level, power: as they were asked for.
    """

    table: pd.DataFrame
    smallest: pd.DataFrame
    comparison: str
    level: float
    power: float

    def plot(self, *, figure: NewFigure = pyplot_figure) -> "Figure":
        """Draw the table, with a panel for each question and a line for each design and method."""
        return plot_plan(self.table, self.comparison, self.level, self.power, figure)

    def __repr__(self) -> str:
        means = self.table[[name for name in self.table if not name.endswith("_se")]]
        return (
            f"{self.comparison}, tested at {100 * (1 - self.level):g}%\n"
            f"{means.to_string(float_format='{:.3f}'.format)}\n\n"
            f"The smallest size with {100 * self.power:g}% power, at the calibrated threshold\n"
            f"{self.smallest.to_string(float_format='{:.0f}'.format, na_rep='-')}"
        )


@tracing_once()
def plan_trial(
    designs: Mapping[str, Policy] | Sequence[Policy] | Policy,
    environment: Environment,
    sizes: Sequence[int],
    *,
    methods: str | Sequence[str] = ("weighted", "mean"),
    level: float = 0.95,
    power: float = 0.8,
    trials: int = 4000,
    null: Environment | None = None,
    arm: int | None = None,
    versus: int = 0,
    progress: bool = True,
    **options: Any,
) -> TrialPlan:
    """Simulate each design at each size, with and without an effect, and compare two arms.

    Args:
        designs: the policies that allocate participants, as in `simulate`.
        environment: the arms as you hope they are, with the smallest effect that matters. Their
            means must not change. Give it a `batch` if the trial runs in waves.
        sizes: the numbers of participants to try.
        methods: those of `estimate_arms`. One that cannot analyse a design is left out for it, with
            a warning.
        level: that of the intervals. The test rejects when the interval leaves out 0.
        power: the one for which to find the smallest size.
        trials: how many to simulate of each. Every trial is an instance of the environment.
        null: the arms without an effect. By default all pay as `versus` does.
        arm, versus: the two arms that are compared. By default the best other one against arm 0.
        progress: show a progress bar.
        options: `root_seed`, `dtype` and `device` for `simulate`, and `allocation`, `decay`,
            `batch` and `reward_range` for `estimate_arms`.

    Example:
        >>> import onlinrel_jax as ol
        >>> arms = ol.LinearBandit(features=[(1, 0), (0, 1)], theta=[0.3, 0.5], noise="bernoulli")
        >>> plan = ol.plan_trial(ol.Floor(ol.BetaTS()), arms, [100, 500], trials=128)
        >>> plan.table.index.names
        FrozenList(['design', 'method', 'size'])
    """
    labelled, methods = with_labels(designs), list(dict.fromkeys(as_list(methods)))
    for name in options:
        check_choice("the name of a setting", name, (*_OF_SIMULATE, *_OF_ANALYSIS))
    for method in methods or [""]:
        check_choice("each of methods", method, METHODS)
    check_number("level", level, above=0, below=1)
    check_number("power", power, above=0, below=1)
    trials = as_count("trials", trials, least=round(_FEWEST_BEYOND_THRESHOLD / (1 - level)))
    counts = np.unique([as_count("each of sizes", x, least=2) for x in as_list(sizes) or [None]])
    playing = {k: x for k, x in options.items() if k in _OF_SIMULATE} | {"progress": False}
    analysis = {k: x for k, x in options.items() if k in _OF_ANALYSIS} | {"level": level}

    means = _true_means("environment", environment, counts[-1], trials, playing)
    arm, versus = _compared(arm, versus, means)
    null = _AllAlike(environment, versus) if null is None else null
    _check_null(_true_means("null", null, counts[-1], trials, playing), means, arm, versus)
    effects, tables, smallest = means[:, arm] - means[:, versus], {}, {}
    with ProgressBar(2 * len(labelled) * trials * int(counts.sum()), progress) as bar:
        bench = _Bench(
            (null, environment), effects, arm, playing, analysis | {"versus": versus}, bar
        )
        for label, design in labelled.items():
            for method, found in bench.analysed(label, design, counts, methods).items():
                may_lower = method != "anytime"  # A lower one would hold for the last look alone.
                with np.errstate(invalid="ignore"):  # For intervals without ends.
                    columns, smallest[label, method] = figures(
                        found, counts, level, power, may_lower
                    )
                tables[label, method] = pd.DataFrame(columns, pd.Index(counts, name="size"))
    table = pd.concat(tables, names=["design", "method"])
    needed = pd.DataFrame.from_dict(smallest, "index").rename_axis(["design", "method"])
    return TrialPlan(table, needed, f"Arm {arm} against arm {versus}", level, power)


@dataclasses.dataclass(frozen=True)
class _Bench:
    """Plays and analyses a few trials at a time, so that their histories need little memory."""

    worlds: tuple[Environment, Environment]  # Without the effect, and with it.
    effects: np.ndarray  # [trial]
    arm: int
    playing: dict[str, Any]
    analysis: dict[str, Any]
    bar: ProgressBar

    def analysed(
        self, label: str, design: Policy, sizes: np.ndarray, methods: list[str]
    ) -> dict[str, Analysed]:
        pieces: dict[str, list[Analysed]] = {method: [] for method in methods}
        for size, some in self._pieces(sizes):
            options: dict[str, Any] = self.playing | {"instances": some, "history": True}
            both = [simulate({label: design}, x, size, **options) for x in self.worlds]
            for method in tuple(pieces):
                try:
                    pieces[method].append(self._outcomes(both, method, self.effects[some]))
                except Unsuitable as cause:
                    del pieces[method]
                    if not pieces:
                        raise
                    warnings.warn(
                        f"design {label!r} is left without {method!r}: {cause}", stacklevel=4
                    )
            self.bar.advance(2 * size * len(some))
        shape = -1, len(sizes), len(self.effects)
        return {k: Analysed(*np.hstack(own).reshape(shape)) for k, own in pieces.items()}

    def _pieces(self, sizes: np.ndarray) -> Iterator[tuple[int, range]]:
        """Each size is played apart, since a design may plan for its horizon."""
        for size in map(int, sizes):
            step = max(_ROUNDS_AT_ONCE // size // 256 * 256, 16)
            for first in range(0, len(self.effects), step):
                yield size, range(first, min(first + step, len(self.effects)))

    def _outcomes(self, both: list[xr.Dataset], method: str, effects: np.ndarray) -> Analysed:
        of_null, found = (
            estimate_arms(runs, method, contextual=False, **self.analysis).sel(arm=self.arm)
            for runs in both
        )
        estimate, low, high, z = (found[x].values.ravel() for x in ("estimate", "low", "high", "z"))
        rounds = both[1][STOPPED_AFTER].values.ravel().clip(max=both[1].attrs["horizon"])
        return Analysed(
            z_of_null=of_null["z"].values.ravel(),
            z=z,
            error=estimate - effects,
            covered=(low <= effects) & (effects <= high),
            width=high - low,
            reward=both[1]["reward"].values[..., -1].ravel() / rounds,
        )


class _AllAlike(Wrapping):
    """A round plays only one arm, so all can share that arm's draw."""

    model: int = eqx.field(default=0, static=True)

    def around(self, instance: Any, inner: Round, round: Array, key: PRNGKeyArray) -> Round:
        fields = {k: getattr(inner, k) for k in ("means", "rewards", "variances")}
        alike = {k: jnp.full_like(x, x[self.model]) for k, x in fields.items() if x is not None}
        return changed(inner, **alike)


class _Means(Latest):
    def value(self, step: Step) -> Array:
        return step.means


def _true_means(name: str, environment: Any, horizon: int, trials: int, playing: Any) -> np.ndarray:
    """[trial, arm]"""
    check_kind(name, environment, Environment)
    if environment.log() or environment.reacts() or environment.responds():
        raise SettingError(f"{name} cannot be a log, or one that reacts or responds")
    rounds = np.unique(np.linspace(1, horizon, 16).astype(int))
    options: dict[str, Any] = {
        "instances": trials,
        "record": rounds,
        "metrics": {"means": _Means()},
    }
    means = simulate(Uniform(), environment, horizon, **options, **playing)["means"].values[0, :, 0]
    if (np.ptp(means, axis=1) > 1e-6 * abs(means).max()).any():
        raise SettingError(
            f"{name} must have arms whose means stay the same from round to round, as those of "
            "LinearBandit(features=np.eye(2), theta=[0.45, 0.55], noise='bernoulli') do"
        )
    return means[:, 0].astype(float)


def _compared(arm: Any, versus: Any, means: np.ndarray) -> tuple[int, int]:
    if (last := means.shape[1] - 1) == 0:
        raise SettingError("environment has only one arm, and a trial compares two")
    versus = as_count("versus", versus, least=0, most=last)
    best = np.where(np.arange(last + 1) == versus, -np.inf, means.mean(0)).argmax()
    if (arm := as_count("arm", best if arm is None else arm, least=0, most=last)) == versus:
        raise SettingError("arm and versus must be different arms")
    return arm, versus


def _check_null(null: np.ndarray, means: np.ndarray, arm: int, versus: int) -> None:
    if null.shape != means.shape:
        raise SettingError(f"null has {null.shape[1]} arms, and environment {means.shape[1]}")
    if (abs(null[:, arm] - null[:, versus]) > 1e-6 * abs(null).max()).any():
        raise SettingError(f"in null, arms {arm} and {versus} must have the same mean")
