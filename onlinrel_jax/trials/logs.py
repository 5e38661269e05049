"""Reads a real trial: a file, a DataFrame or a `LoggedBandit`, with a row for each round."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from onlinrel_jax.analysis.files import load
from onlinrel_jax.core.checks import shown
from onlinrel_jax.core.errors import SettingError, at
from onlinrel_jax.data import frames, logs
from onlinrel_jax.data.columns import as_text, find_column, named_like, place, required_numbers
from onlinrel_jax.data.files import read_table
from onlinrel_jax.data.formats.source import FileFormat
from onlinrel_jax.data.probabilities import probabilities_in, with_propensities
from onlinrel_jax.environments.logged import LoggedBandit
from onlinrel_jax.environments.tables import split_options
from onlinrel_jax.trials.records import Trials, in_waves

COLUMNS = (
    "arm",
    "reward",
    "probabilities",
    "propensity",
    "order",
    "wave",
    "arms",
    "available",
    "categorical",
)
_OF_RUNS = ("policy", "instance", "seed")
_OF_FILES = [name for name in vars(FileFormat()) if not name.startswith("hash")]
_MOST_ROWS_IN_ORDER_OF_ARM, _STANDARD_ERRORS = 20, 5


def of_file(path: str | os.PathLike[str], **options: Any) -> Trials:
    if Path(path).suffix == ".nc":
        return Trials.of_history(load(path))
    how, options = split_options(options, FileFormat, [*COLUMNS, *_OF_FILES])
    arm = options.get("arm", "arm")
    with at(path):
        table, _, roles = read_table(path, arm, [arm, options.get("available", "available")], how)
        return of_frame(table, **{k: x for k, x in roles.items() if k in COLUMNS} | options)


def of_frame(
    frame: pd.DataFrame,
    arm: Any = "arm",
    reward: Any = "reward",
    probabilities: Any = None,
    propensity: Any = None,
    order: Any = None,
    wave: Any = None,
    arms: Any = None,
    available: Any = None,
    categorical: Any = (),
) -> Trials:
    table = frames.with_codes(frames.as_table("the log", frame), categorical)
    if not len(table):
        raise SettingError("the log has no rows")

    def column(setting: str, given: Any, usual: str = "") -> Any:
        names = named_like(usual, table) if given is None else [find_column(table, setting, given)]
        return table[names[0]] if names else None

    played, paid = column("arm", arm), column("reward", reward)
    if played.name == paid.name:
        raise SettingError("arm and reward must be different columns")
    offers = column("available", available, "available")
    plays = logs.checked_plays(played, frame.attrs.get("arms") if arms is None else arms, offers)
    knows_arms = arms is not None or offers is not None
    plays, chances = probabilities_in(table, probabilities, played, plays, knows_arms)
    own = column("propensity", propensity, "propensity")
    if chances is not None:
        chances, own = with_propensities(chances, own, plays, table.index)[0], None
    own = None if own is None else logs.checked_propensities(own, plays)
    rows, runs = _in_runs(table, column("order", order, "round"), is_named=order is not None)
    features = table.filter(regex=r"^(arm\d+_)?x\d+$").to_numpy()[rows]  # As `export_log` names.
    return _trials(
        plays,
        required_numbers(paid).to_numpy(),
        chances,
        own,
        rows,
        runs,
        waves=_waves(column("wave", wave, "wave"), rows),
        contextual=bool((features != features[:, :1])[rows >= 0].any()) if features.size else None,
    )


def of_logged(log: LoggedBandit) -> Trials:
    if log.positions.length > 1:
        raise SettingError("the log has positions, and a trial gives one arm a round")
    plays, rows = logs.Plays(log.played, log.record["arms"], log.offered), len(log.played)
    changes = any((x != x[0]).any() for x in (log.rows, log.arm_rows) if x is not None)
    contextual = None if log.record["features"] == ["intercept"] else changes
    given = log.rewards, log.notes.probabilities, log.propensities
    return _trials(plays, *given, np.arange(rows)[None], xr.DataArray(0), contextual=contextual)


def _trials(
    plays: logs.Plays,
    paid: np.ndarray,
    chances: np.ndarray | None,
    propensities: np.ndarray | None,
    rows: np.ndarray,
    runs: xr.DataArray,
    **more: Any,
) -> Trials:
    """`rows` is [run, round], with −1 after a run's end."""
    if len(plays.labels) < 2:
        raise SettingError(f"the log has only the arm {shown(plays.labels)}: list all in arms")
    if chances is None and propensities is not None:
        _check_are_of_the_played(propensities, plays)
        chances = logs.implied_probabilities(propensities, plays)
        more["doubt"] = logs.bar_to_replay(propensities, plays) if chances is None else None
        if chances is None and plays.offered is not None:
            more["doubt"] = "some arms were not always on offer"
    played = np.where(rows < 0, -1, plays.played[rows])
    if chances is not None or propensities is not None or more.get("waves") is not None:
        _check_order(played[0][played[0] >= 0])
    return Trials(
        played,
        np.where(rows < 0, np.nan, paid[rows]),
        None if chances is None else chances[rows],
        plays.labels,
        runs,
        np.arange(1, rows.shape[1] + 1),
        propensities=None if propensities is None else propensities[rows],
        **more,
    )


def _in_runs(
    table: pd.DataFrame, order: pd.Series | None, is_named: bool
) -> tuple[np.ndarray, xr.DataArray]:
    """The rows of each run, in their order. A log from `export_log` may hold many runs."""
    is_exported = order is not None and order.name == "round"
    keys = {x: pd.factorize(table[x]) for x in _OF_RUNS if is_exported and x in table}
    if order is None or not (is_named or keys or order.is_unique):  # Such rounds may be visits.
        order = pd.Series(np.arange(len(table)))
    keys, times = keys if len(keys) > 1 or not order.is_unique else {}, _times(order)
    runs = xr.DataArray(0).expand_dims({name: [*labels] for name, (_, labels) in keys.items()})
    if any((codes < 0).any() for codes, _ in keys.values()):
        raise SettingError(f"the columns {shown([*keys])} tell runs apart, and may not be blank")
    run = np.zeros(len(table), int)
    run += np.ravel_multi_index([codes for codes, _ in keys.values()], runs.shape)
    ordered, sizes = np.lexsort([times, run]), np.bincount(run, minlength=runs.size)
    if runs.size * sizes.max() > 100 * len(table):
        raise SettingError(f"the columns {shown([*keys])} tell runs apart, and most are missing")
    rows = np.full((runs.size, sizes.max()), -1)
    rows[np.arange(sizes.max()) < sizes[:, None]] = ordered
    return rows, runs


def _times(order: pd.Series) -> np.ndarray:
    if order.dtype.kind not in "biufM":
        text = as_text(order)
        numbers = pd.to_numeric(text, errors="coerce")
        times = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        order = numbers if 2 * numbers.count() > len(order) else times
    if order.isna().any():
        raise SettingError(f"{place(order.isna())} is no number, nor a time as 2024-03-31 14:00")
    return order.rank(method="min").to_numpy(float)


def _waves(column: pd.Series | None, rows: np.ndarray) -> np.ndarray | None:
    if column is None:
        return None
    codes = pd.factorize(as_text(column))[0]
    if (codes < 0).any():
        raise SettingError(
            f"{place(pd.Series(codes < 0, column.index, name=column.name))} is blank"
        )
    longest = codes[rows[(rows >= 0).sum(1).argmax()]]
    waves = in_waves(longest)
    if waves[-1] >= len(set(longest)) or (codes[rows] != longest)[rows >= 0].any():
        raise SettingError(
            f"the rows of each wave in column {column.name!r} must stand together, in the order in "
            "which the arms were given: sort them, or name the column that tells it as order"
        )
    return waves


def _check_order(played: np.ndarray) -> None:
    """The weights go by the order of the rows."""
    counts = np.bincount(played)
    is_grouped = in_waves(played)[-1] + 1 == np.count_nonzero(counts)
    if is_grouped and len(played) - counts.max() > _MOST_ROWS_IN_ORDER_OF_ARM:
        raise SettingError(
            "the rows are sorted by arm, and must be in the order in which the arms were given: "
            "name the column that tells it as order"
        )


def _check_are_of_the_played(propensities: np.ndarray, plays: logs.Plays) -> None:
    """In medicine a propensity is mostly the treatment's, whichever arm was given."""
    if len(plays.labels) != 2:
        return
    chances = np.minimum(propensities, 1 - propensities)[abs(propensities - 0.5) > 0.005]
    upsets, error = (propensities < 0.495).sum(), (chances * (1 - chances)).sum() ** 0.5
    if abs(upsets - chances.sum()) > _STANDARD_ERRORS * (error + 0.5) + 0.02 * chances.sum():
        raise SettingError(
            f"by these propensities the less likely arm was given {upsets:,} times, where about "
            f"{chances.sum():,.0f} are to be expected. A propensity must be that of the arm that "
            "was given: if the column is always one arm's, give it in probabilities"
        )
