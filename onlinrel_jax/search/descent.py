"""Descends a loss that has no gradient, by playing pairs of opposite perturbations."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from onlinrel_jax.runtime.progress import in_steps

FIRST_SEARCH_INDEX = 2**30  # Of an instance or a seed: far from any that a simulation will use.
_LONGEST_STEP = 0.5


class Move(NamedTuple):
    before: np.ndarray
    losses: np.ndarray  # Of the perturbations of `before`.
    after: np.ndarray


def descend(
    point: Any,
    losses_at: Callable[[int, np.ndarray], np.ndarray],
    *,
    unit_of: Callable[[np.ndarray], Any],
    allowed: Callable[[Any], Any],
    optimizer: Any,
    steps: int,
    pairs: int,
    spread: float,
    seed: int,
    progress: bool,
) -> Iterator[Move]:
    """Move `point`, an array [..., numbers] whose leading axes are searches that go side by side.

    `losses_at(step, trials)` gives a loss for each of the trials [2·pairs, ..., numbers]. They are
    divided by `unit_of(losses)`, and each step ends at the nearest point that is `allowed`.
    """
    import optax  # Here, because importing it takes half a second.

    optimizer, point = optax.with_extra_args_support(optimizer), jnp.asarray(point)
    state, generator = optimizer.init(point), np.random.default_rng(seed)
    # Wide perturbations see a faint slope, and narrow ones place the minimum without bias.
    widths = np.geomspace(spread, spread / 10, steps)
    for step, width in enumerate(in_steps(widths, progress)):
        before, directions = np.asarray(point), generator.standard_normal((pairs, *point.shape))
        losses = losses_at(step, before + width * np.concatenate([directions, -directions]))
        unit = unit_of(losses)
        ahead, behind = np.split(losses / np.where(unit == 0, 1, unit), 2)
        gradient = ((ahead - behind)[..., None] * directions).mean(0) / (2 * width)
        change, state = optimizer.update(jnp.asarray(gradient), state, point, value=losses.mean())
        point = jnp.asarray(allowed(np.asarray(optax.apply_updates(point, change))))
        yield Move(before, losses, np.asarray(point))


class _Turns(NamedTuple):
    count: Any  # For each setting, how often its step has changed sign.
    step: Any


def damped_sgd(learning_rate: Any, patience: Any) -> Any:
    """Clipped SGD that slows down for a setting each time that it turns back (Kesten, 1958).

    No one rate suits all problems: regret is a hundred times more curved on some than on others.
    Far from the minimum the gradient keeps its sign, and the pace stays high. `patience` says, for
    each number, how many turns count as one.
    """
    import optax

    def init(point: Any) -> _Turns:
        return _Turns(jnp.zeros_like(point), jnp.zeros_like(point))

    def update(step: Any, turns: Any, point: Any = None) -> tuple[Any, _Turns]:
        count = turns.count + (step * turns.step < 0)
        return step / jnp.sqrt(1 + (count / patience) ** 2 / 4), _Turns(count, step)

    damping = optax.GradientTransformation(init, update)
    return optax.chain(optax.sgd(learning_rate), optax.clip_by_global_norm(_LONGEST_STEP), damping)
