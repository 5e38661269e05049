"""What a policy did and believed. Each is NaN for a policy that has no such thing."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from onlinrel_jax.core.batching import take, when
from onlinrel_jax.core.metric import Latest, Metric, Step
from onlinrel_jax.core.parts import traces_of
from onlinrel_jax.core.policy import Bounds, Policy, Problem, one_arm
from onlinrel_jax.core.probabilities import probabilities_of


class _Optional(Latest):
    may_be_nan = True


def bounds_of(step: Step) -> Bounds:
    if step.policy.has_bounds():
        return Bounds(*step.policy.bounds(step.state, step.offer))
    return Bounds(*jnp.full((2, len(step.offer.available)), jnp.nan))


class Arm(Latest):
    """The choice, whatever its form."""

    def value(self, step: Step) -> Any:
        return step.choice.arm

    def update(self, state: Any, step: Step) -> Any:
        return jax.tree.map(
            lambda x: x.astype(jnp.int32) if x.dtype == bool else x, self.value(step)
        )


class Probability(Latest):
    def value(self, step: Step) -> ArrayLike:
        seen, said = (step.policy, step.state, step.offer, step.choice), step.choice.probability

        def found() -> Array:
            return take(probabilities_of(*seen, step.key), step.choice.arm)

        if said is None or step.choice.probabilities is not None:
            return found()
        if getattr(step.choice.arm, "shape", None) != ():
            return said
        said = jnp.asarray(said, float)
        return when(jnp.isnan(said), found, said)


class Estimate(_Optional):
    def value(self, step: Step) -> Float[Array, ""]:
        return take(bounds_of(step).estimate, one_arm(step.choice, "the trace 'estimate'"))


class Width(_Optional):
    def value(self, step: Step) -> Float[Array, ""]:
        return take(bounds_of(step).width, one_arm(step.choice, "the trace 'width'"))


class Covered(_Optional):
    def value(self, step: Step) -> ArrayLike:
        estimate, width = bounds_of(step)
        held = ~step.offer.available | (jnp.abs(estimate - step.means) <= width)
        return held.all() if step.policy.has_bounds() else jnp.nan


class Misses(Covered):
    def update(self, state: Any, step: Step) -> Array:
        return (0 if state is None else state) + (1 - super().update(state, step))


class OwnTrace(_Optional):
    """One of those that `Policy.traces` names."""

    name: str

    def is_for(self, policy: Policy) -> bool:
        return self.name in traces_of(policy)

    def value(self, step: Step) -> Any:
        trace = traces_of(step.policy).get(self.name)
        return jnp.nan if trace is None else trace(step.state, step.offer, step.choice)


class Switches(Metric):
    def init(self, problem: Problem) -> Array:
        return jnp.int32(0)

    def begin(self, problem: Problem, some_step: Callable[[], Step]) -> tuple[Array, Any]:
        arm = jax.eval_shape(lambda: some_step().choice.arm)
        return self.init(problem), jax.tree.map(jnp.zeros_like, arm)

    def update(self, state: tuple[Array, Any], step: Step) -> tuple[Array, Any]:
        (count, previous), arm = state, step.choice.arm
        differs = jax.tree.leaves(jax.tree.map(lambda x, y: jnp.any(x != y), arm, previous))
        return count + ((step.round > 1) & jnp.array(differs).any()), arm

    def read(self, state: tuple[Array, Any]) -> Array:
        return state[0]
