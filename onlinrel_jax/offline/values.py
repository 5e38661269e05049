"""What a policy would earn, estimated from a log of another's decisions."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from onlinrel_jax.analysis.statistics.tables import CORRECTIONS, pairs_of
from onlinrel_jax.core.checks import check_choice, check_flag, check_number
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.offline.breakdown import Breakdown
from onlinrel_jax.offline.evaluation import Evaluation
from onlinrel_jax.offline.judging import is_several, labelled


def estimate_value(
    policy: Any,
    log: LoggedBandit | pd.DataFrame,
    *,
    level: float = 0.95,
    clip: float | None = None,
    model: Any = None,
    folds: int = 5,
    samples: int | None = None,
    reward_range: tuple[float, float] | None = None,
    seed: int = 0,
    by_position: bool = False,
    adaptive: bool | None = None,
) -> pd.DataFrame:
    """The mean reward a round that a policy would earn, by four estimators.

    Args:
        policy: what to judge. An `Agent` is judged as it stands. An array [rows, arms] or [arms]
            gives its probabilities, and a frame, a Series or a dict gives them by label. A policy
            first learns from two fifths of the log, and is then judged on other rows, where it
            learns no more. "logged" stands for whatever made the log. Several may be given as
            {label: policy}. On a log with positions, a policy fills them in the order of its
            choice, and an array may have a last axis for them.
        log: a `LoggedBandit`, or a DataFrame from `export_log`.
        level: that of the intervals.
        clip: the largest weight that a row may have.
        model: predicts rewards: "ridge", "logistic", any scikit-learn estimator, or an array
            [rows, arms] of predictions. By default logistic for rewards of 0 and 1, else ridge.
        folds: the parts that the log is dealt into. No row is judged by what was learnt from it.
        samples: how many choices to draw in each row from a policy that does not know its
            probabilities. By default two million in all, and at most 1,000 a row.
        reward_range: the least and the most that a reward can be. By default 0 and 1 if all rewards
            lie between them. Otherwise only the sign is kept, if they all have one.
        seed: decides the folds and the drawn choices.
        by_position: give the rows for each `position` of the log, and then for "all".
        adaptive: whether the log's own policy learnt as it went. The rows must then be in order of
            time, and each is judged only by what was learnt from earlier ones. By default, whether
            its choices drift while its features and rewards do not.

    Returns:
        A row for each `estimator`: "ips", "snips" (self-normalised), "dm" (the direct method) and
        "dr" (doubly robust). The columns are `mean`, its standard error `se`, the interval's `low`
        and `high`, and the weights' `effective_sample_size`.

    Warns:
        UserWarning: if a few rows carry the estimate, or the policy plays where the log never does.

    Example:
        >>> import onlinrel_jax as ol
        >>> log = ol.LoggedBandit(arm=[0, 1] * 500, reward=[0, 1] * 500, uniform=True)
        >>> ol.estimate_value([0.25, 0.75], log)["mean"].round(2).to_dict()
        {'ips': 0.75, 'snips': 0.75, 'dm': 0.75, 'dr': 0.75}
    """
    check_number("level", level, above=0, below=1)
    check_flag("by_position", by_position)
    options = clip, model, folds, samples, reward_range, seed, adaptive
    found = Evaluation.of(policy, log, *options)
    table = (Breakdown(found) if by_position else found).values(level)
    return table if is_several(policy) else table.droplevel("policy")


def compare_values(
    policies: Mapping[str, Any],
    log: LoggedBandit | pd.DataFrame,
    *,
    level: float = 0.95,
    baseline: str | None = None,
    correction: str = "holm",
    by_position: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Paired differences of value, `policy` minus `versus`, for each `estimator`.

    All policies are judged on the same rows, so differences are taken row by row. The columns, and
    `level`, `baseline` and `correction`, are those of `compare`. Each estimator's comparisons are
    corrected apart from the others'. With `by_position`, those of all positions are corrected
    together. The `options` are those of `estimate_value`.
    """
    check_number("level", level, above=0, below=1)
    check_choice("correction", correction, CORRECTIONS)
    check_flag("by_position", by_position)
    pairs_of(list(labelled(policies)), baseline)
    found = Evaluation.of(policies, log, **options)
    return (Breakdown(found) if by_position else found).differences(level, baseline, correction)
