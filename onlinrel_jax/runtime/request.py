"""Checks the arguments of `simulate`, and puts each in one form."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onlinrel_jax.core.checks import MAX_COUNT, as_count, check_flag, check_kind
from onlinrel_jax.core.defaults import FLOAT32, DefaultText
from onlinrel_jax.core.environment import Environment, Log
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.metric import Metric
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.policy import Policy
from onlinrel_jax.core.result import STOPPED_AFTER
from onlinrel_jax.engine.packing import LONGEST_FLOAT32_HORIZON, dtype_name
from onlinrel_jax.engine.replay import Replay
from onlinrel_jax.engine.sources import Reactive, Source
from onlinrel_jax.metrics.catalog import SUMS, SUMS_OF_A_LOG, counter_for, metrics_for, traces_for
from onlinrel_jax.runtime.curves import Curves
from onlinrel_jax.runtime.summary import Summary


@dataclass(frozen=True)
class Request:
    """What to simulate, and what to keep of it. The fields are the arguments of `simulate`."""

    policies: dict[str, Policy]
    environment: Environment
    horizon: int
    instances: Sequence[int]
    seeds: Sequence[int]
    root_seed: int
    record: int | Sequence[int]
    traces: Sequence[str]
    summary: bool
    dtype: str
    dtype_is_given: bool
    log: Log | None  # The environment's.
    wrapped: frozenset[str]  # The labels of the policies that were put in `PerArm` unasked.
    metrics: dict[str, Metric]  # All that is recorded: the sums, the traces and those asked for.
    until: int
    played: int = 0  # Before this request, by the one that it resumes.

    @classmethod
    def checked(
        cls,
        policies: Any,
        environment: Any,
        horizon: Any,
        instances: Any = 1,
        seeds: Any = 1,
        root_seed: Any = 0,
        record: Any = 200,
        traces: Any = (),
        summary: Any = False,
        dtype: Any = FLOAT32,
        metrics: Any = (),
        until: Any = None,
    ) -> "Request":
        check_kind("environment", environment, Environment)
        horizon = as_count("horizon", horizon)
        environment.check_horizon(horizon)
        traces = traces if _is_many(traces) else [traces]
        policies, log = with_labels(policies), environment.log()
        shared = environment.arms_share_features()
        wrapped = frozenset(k for k, x in policies.items() if shared and not isinstance(x, PerArm))
        policies = {k: PerArm(x) if k in wrapped else x for k, x in policies.items()}
        if log and environment.reacts():
            raise SettingError("environment is a log, which cannot react")
        traced = traces_for(traces, policies.values(), of_log=bool(log))
        asked = metrics_for(metrics, policies.values(), of_log=bool(log))
        counter = counter_for(policies.values(), of_log=bool(log))
        if both := traced.keys() & asked.keys():
            raise SettingError(f"{min(both)!r} names both a trace and a metric")
        check_flag("summary", summary)
        if summary and len(traces):
            raise SettingError("traces cannot be kept with summary, which keeps no run's curve")
        if summary and log:
            raise SettingError(
                "summary cannot be used on a log, whose runs end at different rounds"
            )
        request = cls(
            policies=policies,
            environment=environment,
            horizon=horizon,
            instances=_indices("instances", instances),
            seeds=_indices("seeds", seeds),
            root_seed=as_count("root_seed", root_seed, least=0, most=2**64 - 1),
            record=(
                _distinct("record", record, least=1, most=horizon)
                if _is_many(record)
                else min(as_count("record", record), horizon)
            ),
            traces=list(traced),
            summary=bool(summary),
            dtype=dtype_name(dtype, horizon),
            dtype_is_given=not isinstance(dtype, DefaultText),
            log=log,
            wrapped=wrapped,
            metrics={**(SUMS_OF_A_LOG if log else SUMS), **traced, **asked, **counter},
            until=horizon if until is None else as_count("until", until, most=horizon),
        )
        request.check_needs(environment.unmet_needs())
        return request

    def check_needs(self, unmet: set[Need]) -> None:
        for label, policy in self.policies.items():
            own = policy.policy if isinstance(policy, PerArm) else policy
            if lacking := [x.message(own) for x in Need if x in unmet & own.problem_needs()]:
                where = type(self.environment).__name__
                raise SettingError(f"policy {label!r} cannot play this {where}: {lacking[0]}")

    @property
    def runs(self) -> int:
        return len(self.instances) * len(self.seeds)

    @property
    def points(self) -> int:
        """How many `rounds` there are, give or take the last, found without listing them."""
        return self.record if isinstance(self.record, int) else len(self.record)

    @property
    def sums(self) -> dict[str, Metric]:
        return dict(SUMS_OF_A_LOG if self.log else SUMS)

    @property
    def asked_metrics(self) -> dict[str, Metric]:
        others = {*self.sums, *self.traces, STOPPED_AFTER}
        return {name: metric for name, metric in self.metrics.items() if name not in others}

    @property
    def source(self) -> Source:
        if self.log:
            return Replay(self.log.rows)
        return Reactive() if self.environment.reacts() else Source()

    @property
    def keeper(self) -> type[Curves]:
        return Summary if self.summary else Curves

    def rounds(self) -> np.ndarray:
        """The recorded rounds that this request plays. The last is always `until`."""
        rounds = self.recorded_rounds()
        return np.append(rounds[(rounds > self.played) & (rounds < self.until)], self.until)

    def recorded_rounds(self) -> np.ndarray:
        """That many evenly spaced rounds, or the given ones. The last is always the horizon."""
        if isinstance(self.record, int):
            return np.arange(1, self.record + 1, dtype=np.int64) * self.horizon // self.record
        return np.union1d(self.record, [self.horizon])

    def curve_dtypes(self) -> dict[str, Any]:
        return {name: metric.stored_as or self.dtype for name, metric in self.metrics.items()}

    def curve_bytes(self, points: int) -> int:
        """The size of one run's curves, for all policies."""
        sizes = (np.dtype(kind).itemsize for kind in self.curve_dtypes().values())
        return len(self.policies) * points * sum(sizes)

    def result_bytes(self, points: int) -> int:
        return self.curve_bytes(self.keeper.numbers(self.runs, points))

    def warn_of_drift(self) -> None:
        if self.dtype == "float32" and self.horizon > LONGEST_FLOAT32_HORIZON:
            warnings.warn(
                f"past {LONGEST_FLOAT32_HORIZON:,} rounds, float32 rounds off much of what a "
                "round adds to a policy's state: use dtype float64",
                stacklevel=4,
            )


def with_labels(policies: Any) -> dict[str, Policy]:
    """Policies by label. Without labels, each takes the name of its class."""
    if not isinstance(policies, Mapping):
        listed = policies if isinstance(policies, list | tuple) else [policies]
        for policy in listed:
            check_kind("each of policies", policy, Policy)
        policies = {type(policy).__name__: policy for policy in listed}
        if len(policies) < len(listed):
            raise SettingError("policies holds two of one class: label them, as {label: policy}")
    if not policies:
        raise SettingError("policies is empty")
    for label, policy in policies.items():
        if not (isinstance(label, str) and label):
            raise SettingError(f"the labels of policies must be text, not {label!r}")
        check_kind(f"policies[{label!r}]", policy, Policy)
    return dict(policies)


def _indices(name: str, value: Any) -> Sequence[int]:
    """A count, or explicit indices. Ranges stay lazy until the request is known to fit."""
    if not _is_many(value):
        return range(as_count(name, value))
    return _distinct(name, value, least=0, most=MAX_COUNT)


def _is_many(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _distinct(name: str, values: Any, *, least: int, most: int) -> Sequence[int]:
    def checked(value: Any) -> int:
        return as_count(f"each of {name}", value, least=least, most=most)

    if isinstance(values, range) and values:
        checked(values[0]), checked(values[-1])
        return values
    listed = [checked(value) for value in values]
    if not listed:
        raise SettingError(f"{name} is empty")
    if len(set(listed)) < len(listed):
        raise SettingError(f"{name} repeats a value")
    return listed
