"""The optimiser that `tune` uses unless it is given another."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax

_LONGEST_STEP = 0.5


class _Turns(NamedTuple):
    count: Any  # For each setting, how often its step has changed sign.
    step: Any


def damped_sgd(learning_rate: Any) -> optax.GradientTransformation:
    """Clipped SGD that slows down for a setting each time that it turns back (Kesten, 1958).

    No one rate suits all problems: regret is a hundred times more curved on some than on others.
    Far from the minimum the gradient keeps its sign, and the pace stays high.
    """

    def init(point: Any) -> _Turns:
        return _Turns(jnp.zeros_like(point), jnp.zeros_like(point))

    def update(step: Any, turns: Any, point: Any = None) -> tuple[Any, _Turns]:
        count = turns.count + (step * turns.step < 0)
        return step / jnp.sqrt(1 + count**2 / 4), _Turns(count, step)

    damping = optax.GradientTransformation(init, update)
    return optax.chain(optax.sgd(learning_rate), optax.clip_by_global_norm(_LONGEST_STEP), damping)
