"""The metrics that `simulate` knows by name."""

from collections.abc import Collection, Mapping
from typing import Any

from onlinrel_jax.core.checks import check_choice, check_kind
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.identity import IDS
from onlinrel_jax.core.log_error import LOG_COORDINATES
from onlinrel_jax.core.metric import Metric
from onlinrel_jax.core.parts import name_of, traces_of
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.result import DIMS, LOG_ERROR, SECONDS, STOPPED_AFTER, SUMMARY_DIMS
from onlinrel_jax.metrics import diagnostics, identification
from onlinrel_jax.metrics.ledgers import Ledger, LogLedger

ON_REQUEST = {
    "simple_regret": identification.SimpleRegret(),
    "best_arm_error": identification.BestArmError(),
    "switches": diagnostics.Switches(),
    "stopping_time": identification.StoppingTime(),
    "stopped": identification.Stopped(),
    "rounds_played": identification.Rounds(),
}
_OF_CHOICE = {"arm": diagnostics.Arm(), "probability": diagnostics.Probability()}
_OF_BOUNDS = {"estimate": diagnostics.Estimate(), "width": diagnostics.Width()}
_OF_COVERAGE = {"covered": diagnostics.Covered(), "misses": diagnostics.Misses()}
_TRACES = _OF_CHOICE | _OF_BOUNDS | _OF_COVERAGE
_NEED_MEANS = ("simple_regret", "best_arm_error")
_OF_RESULTS = {*DIMS, *Ledger.sums, *LogLedger.sums, LOG_ERROR, *LOG_COORDINATES, SECONDS, "unit"}
_OF_RESULTS |= {*IDS, STOPPED_AFTER}


def traces_for(
    names: Collection[Any], policies: Collection[Policy], ledger: Ledger
) -> dict[str, Metric]:
    """Those asked for, each of which at least one of the policies must have."""
    known: dict[str, Metric] = dict(_OF_CHOICE)
    for policy in policies if len(names) else ():
        if taken := set(traces_of(policy)) & {*DIMS, *Ledger.sums, *_TRACES}:
            raise SettingError(f"{name_of(policy)}.traces cannot use the name {min(taken)!r}")
        if policy.has_bounds():
            known |= _OF_BOUNDS | _OF_COVERAGE if ledger.knows_means else _OF_BOUNDS
        known |= {name: diagnostics.OwnTrace(name) for name in traces_of(policy)}
    for name in names:
        check_choice("traces", name, known)
        if name in _OF_RESULTS or "/" in name or not name.strip():
            raise SettingError(f"a trace cannot be recorded under the name {name!r}: rename it")
    return {name: known[name] for name in names}


def metrics_for(asked: Any, policies: Collection[Policy], ledger: Ledger) -> dict[str, Metric]:
    """From names, users' metrics, a list of both, or a dict that labels them."""
    always, chosen = ledger.sums, {}
    for label, metric in _labelled(asked):
        if isinstance(metric, str):
            if metric == label and label in always:
                continue
            if metric in _NEED_MEANS and not ledger.knows_means:
                raise SettingError(f"{metric} needs the arms' true means, and a log has none")
            check_choice("metrics", metric, ON_REQUEST)
            if metric == "stopping_time" and label != metric:
                raise SettingError(
                    "stopping_time must keep its name, by which it is known to be censored"
                )
            if metric == "stopping_time" and not any(x.can_stop() for x in policies):
                raise SettingError("stopping_time needs a policy that stops, as ol.UntilCertain")
            metric = ON_REQUEST[metric]
        check_kind(f"metrics[{label!r}]", metric, Metric)
        _check_label(label, metric)
        if label in chosen:
            raise SettingError(f"metrics holds {label!r} twice: label them, as {{label: metric}}")
        chosen[label] = metric
    return chosen


def _labelled(asked: Any) -> list[tuple[Any, Any]]:
    if isinstance(asked, Mapping):
        return list(asked.items())
    listed = asked if isinstance(asked, list | tuple) else [asked]
    return [(x if isinstance(x, str) else type(x).__name__, x) for x in listed]


def _check_label(label: Any, metric: Metric) -> None:
    if not (isinstance(label, str) and label.replace("-", "_").replace(" ", "_").isidentifier()):
        raise SettingError(f"a metric's label must be made of letters, digits and _, not {label!r}")
    built_in = (ON_REQUEST | _TRACES).get(label, metric)
    stem, _, part = label.rpartition("_")
    if (
        label in _OF_RESULTS
        or type(built_in) is not type(metric)
        or (stem in Ledger.sums and part in SUMMARY_DIMS)
    ):
        raise SettingError(f"results already use the name {label!r}: give the metric another")
