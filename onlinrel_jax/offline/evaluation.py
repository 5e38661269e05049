"""Tables of values and of their differences, from targets that were judged on one log."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from onlinrel_jax.analysis.statistics.tables import adjusted, pairs_of
from onlinrel_jax.core.checks import check_kind, check_number
from onlinrel_jax.data.positions import Positions
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.offline.adapting import is_adaptive
from onlinrel_jax.offline.estimators import Estimate, Judged, effective_sample_size, estimates
from onlinrel_jax.offline.judging import is_several, judge, labelled
from onlinrel_jax.offline.uncertainty import Doubt, Rewards, rarity, slack, unsupported_share

_FEW_ROWS = 100
# An interval holds its own estimate, and the intervals of these without clipping. The spread of the
# rows says nothing of the bias of a model or a clip, or of the large weights that IPS has not met.
_WITNESSES = {"ips": ("ips", "snips"), "snips": ("snips",), "dm": ("dr",), "dr": ("dr",)}


@dataclass(frozen=True)
class Evaluation:
    """Some targets, judged on every row of one log."""

    judged: dict[str, Judged]
    rewards: Rewards
    clip: float | None
    positions: Positions
    adaptive: bool

    @classmethod
    def of(
        cls,
        policies: Any,
        log: Any,
        clip: float | None = None,
        model: Any = None,
        folds: int = 5,
        samples: int | None = None,
        reward_range: Any = None,
        seed: int = 0,
        adaptive: bool | None = None,
    ) -> "Evaluation":
        log = LoggedBandit.from_frame(log) if isinstance(log, pd.DataFrame) else log
        check_kind("log", log, LoggedBandit)
        if clip is not None:
            check_number("clip", clip, at_least=1)
        rewards = Rewards.checked(log.rewards, reward_range)
        if log.positions.doubt:
            warnings.warn(log.positions.doubt, stacklevel=3)
        adaptive = is_adaptive(log, adaptive)
        judged = judge(labelled(policies), log, model, folds, samples, seed, adaptive)
        found = cls(judged, rewards, clip, log.positions, adaptive)
        for label, doubt in found.warnings():
            warnings.warn(f"{label!r}: {doubt}" if is_several(policies) else doubt, stacklevel=3)
        return found

    def on(self, rows: np.ndarray) -> "Evaluation":
        return replace(
            self,
            judged={k: Judged(*(x[rows] for x in own)) for k, own in self.judged.items()},
            rewards=self.rewards._replace(seen=self.rewards.seen[rows]),
            positions=self.positions._replace(places=self.positions.places[rows]),
        )

    def warnings(self) -> list[tuple[str, str]]:
        """Each with the label of its target."""
        return [(label, x) for label, own in self.judged.items() for x in _warnings(own)]

    def values(self, level: float) -> pd.DataFrame:
        rows, limits = {}, self.rewards[1:]
        for label, judged in self.judged.items():
            size = effective_sample_size(judged.counted(self.clip))
            doubts = self._doubts(label)
            for name, own in self._estimates(label, self.clip).items():
                ends = _interval(own, [doubts[x] for x in _WITNESSES[name]], 1 - level, limits)
                rows[label, name] = own.mean, own.se if size else np.nan, *ends, size
        columns = ["mean", "se", "low", "high", "effective_sample_size"]
        index = pd.MultiIndex.from_tuples(rows, names=["policy", "estimator"])
        return pd.DataFrame([*rows.values()], index, columns).assign(level=level)

    def differences(self, level: float, baseline: str | None, correction: str) -> pd.DataFrame:
        pairs, rows = pairs_of(list(self.judged), baseline), []
        miss = (1 - level) / (1 if correction == "none" else len(pairs))
        span = self.rewards.most - self.rewards.least
        for pair in pairs:
            doubts = self._doubts_of_difference(*pair)
            for name, own in self._differences(*pair, self.clip).items():
                witnesses = [doubts[x] for x in _WITNESSES[name]]
                p_value = max(x.p_value() if own.mean * x.centre > 0 else 1.0 for x in witnesses)
                ends = _interval(own, witnesses, miss, (-span, span))
                rows.append((*pair, name, own.mean, own.se, *ends, p_value))
        columns = ["policy", "versus", "estimator", "difference", "se", "low", "high", "p_value"]
        return corrected(pd.DataFrame(rows, columns=columns), level, correction)

    def _estimates(self, label: str, clip: float | None) -> dict[str, Estimate]:
        return estimates(self.judged[label], self.rewards.seen, clip)

    def _differences(self, first: str, second: str, clip: float | None) -> dict[str, Estimate]:
        others = self._estimates(second, clip)
        return {k: x.minus(others[k]) for k, x in self._estimates(first, clip).items()}

    def _doubts(self, label: str) -> dict[str, Doubt]:
        judged, rewards, doubts = self.judged[label], self.rewards, {}
        size = effective_sample_size(judged.counted()) or np.nan
        for name, own in self._estimates(label, None).items():
            centre = float(np.clip(own.mean, rewards.least, rewards.most))
            unknown = slack(judged, rewards, name, centre)
            doubts[name] = Doubt(centre, own.se, rewards.jumps(centre) / size, unknown)
        return doubts

    def _doubts_of_difference(self, first: str, second: str) -> dict[str, Doubt]:
        a, b = self._doubts(first), self._doubts(second)
        jump = self.rewards.jumps(self.rewards.seen.mean()).max()
        weights = self.judged[first].counted() - self.judged[second].counted()
        slopes = np.full(2, jump * rarity(weights))
        return {
            name: Doubt(own.mean, own.se, slopes, a[name].slack + b[name].slack[::-1])
            for name, own in self._differences(first, second, None).items()
        }


def corrected(differences: pd.DataFrame, level: float, correction: str) -> pd.DataFrame:
    by_estimator = differences.groupby("estimator")["p_value"]
    p_adjusted = by_estimator.transform(lambda x: adjusted(x.to_numpy(), correction))
    return differences.assign(p_adjusted=p_adjusted, level=level, correction=correction)


def _interval(own: Estimate, witnesses: list[Doubt], miss: float, limits: Any) -> np.ndarray:
    ends = np.concatenate([[own.mean], *(x.interval(miss) for x in witnesses)])
    if np.isnan(ends).any():  # The log never plays as the target does.
        return np.array(limits, float)
    return np.clip([ends.min(), ends.max()], *limits)


def _warnings(judged: Judged) -> Iterator[str]:
    size, rows = effective_sample_size(judged.counted()), np.count_nonzero(judged.emphasis)
    if size < min(_FEW_ROWS, rows / 2):
        yield (
            f"a few weights carry the estimate: the {rows:,} rows count for only {size:.1f}, so "
            "even the intervals may be wrong"
        )
    if share := unsupported_share(judged):
        yield (
            f"about {100 * share:.2g}% of its choices lie where the log never or hardly ever "
            "plays, so the estimates may be biased, and the intervals allow for any reward there"
        )
