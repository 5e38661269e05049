"""What a subclass has changed. A shortcut holds only while the methods that it rests on stay."""

from typing import Any

from onlinrel_jax.core.errors import SettingError

_METHODS_ON_ARMS = "select scores choose bounds sample update shown note_for recommend should_stop"


def inherits(part: Any, base: type, *methods: str) -> bool:
    """Whether these methods of `part` are still those of `base`."""
    return all(getattr(type(part), x, None) is getattr(base, x, None) for x in methods)


def is_overridden(part: Any, method: str) -> bool:
    """Whether some class has replaced the protocol's default."""
    return sum(method in vars(kind) for kind in type(part).__mro__) > 1


def owner_of(part: Any, member: str) -> type:
    return next(kind for kind in type(part).__mro__ if member in vars(kind))


def still_holds(part: Any, claim: str, methods: str = _METHODS_ON_ARMS) -> bool:
    """Whether no subclass of the class that made a claim has changed how arms are treated."""
    return inherits(part, owner_of(part, claim), *methods.split())


def keeps_to_features(part: Any) -> bool:
    return part.by_features_alone and still_holds(part, "by_features_alone")


def check_inherited(policy: Any, base: type, methods: str, cure: str) -> None:
    """Refuse a subclass's own method, where a model for each arm would run `base`'s instead."""
    for method in methods.split():
        if not inherits(policy, base, method):
            raise SettingError(
                f"{type(policy).__name__} cannot be given one model for each arm: its own {method} "
                f"would be passed over for that of {base.__name__}. {cure}; or, if it tells "
                "arms apart by itself, let its wrap_learner return self"
            )
