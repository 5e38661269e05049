"""Kinds of setting that several policies take: schedules, optimisers and scales."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from onlinrel_jax.core.checks import as_count, check_choice, check_number
from onlinrel_jax.core.defaults import Default, Excess, excess
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.parts import name_of
from onlinrel_jax.core.policy import Learner, Offer, Problem

Schedule = Callable[[Array], ArrayLike]
Optimizer = str | Callable[..., Any]

_OPTIMIZERS = ("sgd", "adagrad", "adam", "adamw", "rmsprop")


def count(name: str, **limits: int) -> Callable[[Any], int]:
    """The converter of a static field."""
    return lambda value: as_count(name, value, **limits)


def count_or_none(name: str) -> Callable[[Any], int | None]:
    return lambda value: None if value is None else as_count(name, value)


def check_schedule(name: str, value: float | Schedule, **limits: float) -> None:
    if not callable(value):
        check_number(name, value, **limits)


def at_round(value: float | Schedule, round: Int[Array, ""]) -> Float[Array, ""]:
    """A schedule that turns negative or infinite gives NaN, which stops the simulation."""
    if not callable(value):
        return jnp.asarray(value, float)
    # A float, because the square of an int32 round overflows after round 46,340.
    now = jnp.asarray(value(round.astype(float)), float)
    return jnp.where((now >= 0) & (now < jnp.inf), now, jnp.nan)


def check_optimizer(optimizer: Optimizer) -> None:
    if isinstance(optimizer, str):
        check_choice("optimizer", optimizer, _OPTIMIZERS)
    elif not callable(optimizer):
        raise SettingError(
            "optimizer must be a name, or a function of the learning rate such as optax.adam, "
            "and not an optimiser that is already built"
        )


def build_optimizer(optimizer: Optimizer, learning_rate: ArrayLike) -> Any:
    import optax  # Here, because importing it takes half a second.

    return (getattr(optax, optimizer) if isinstance(optimizer, str) else optimizer)(learning_rate)


def check_theta_bound(theta_bound: float | str) -> None:
    if isinstance(theta_bound, str):
        check_choice("theta_bound", theta_bound, ["oracle"])
    else:
        check_number("theta_bound", theta_bound, at_least=0)


def excess_for(problem: Problem, noise_scale: float, theta_bound: Any = None) -> Excess:
    of_noise = excess(noise_scale, problem.noise_scale)
    return Excess(of_noise, excess(theta_bound, problem.linear_norm))


def needs_of_delta(policy: Learner) -> set[Need]:
    """A promise to name the best arm rests on a linear model, unless the user gave the scale."""
    parts = jax.tree.leaves_with_path(policy, is_leaf=lambda x: isinstance(x, Default))
    is_ours_to_keep = any(
        isinstance(value, Default) and not jax.tree_util.keystr(path).endswith("theta_bound")
        for path, value in parts
    )
    return {Need.LINEAR} if is_ours_to_keep else set()


def check_leaves_no_notes(holder: Learner, learner: Learner, state: Any, offer: Offer) -> None:
    """For a holder whose own note takes the place of its learner's."""
    if jax.eval_shape(lambda: learner.note_for(state, offer, jnp.int32(0))) is not None:
        raise SettingError(f"{name_of(holder)} cannot hold {name_of(learner)}, which leaves notes")


def theta_bound_for(problem: Problem, theta_bound: float | str) -> Float[Array, ""]:
    bound = problem.theta_norm if isinstance(theta_bound, str) else theta_bound
    if bound is None:
        raise SettingError("theta_bound is 'oracle', but no theta_norm is known: give a number")
    return jnp.asarray(bound, float)
