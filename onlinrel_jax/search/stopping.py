"""A search by regret would favour whatever stops soonest, since regret then stands still."""

from onlinrel_jax.core.errors import SettingError


def stopped_early(label: str, consequence: str) -> SettingError:
    return SettingError(
        f"{label} stopped before the horizon in some runs, so {consequence}: use a policy that "
        "plays on, or pick among its settings by the metric 'stopping_time' or 'simple_regret'"
    )
