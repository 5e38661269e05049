"""Gives a policy one model for each arm unasked, and checks that it is still the same policy."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.overrides import keeps_to_features
from onlinrel_jax.core.parts import Faults, family, name_of, needs_of
from onlinrel_jax.core.per_arm import Copies, CopiesState, alone, of_arm
from onlinrel_jax.core.policy import Choice, Feedback, Learner, Offer, Policy, Problem
from onlinrel_jax.core.state import freeze, thaw

_NOT_ALONE = "an arm's score depends on its number or on the other arms"


def copied(learner: Learner) -> Copies:
    """For `wrap_learner`."""
    return (Copies if all(map(keeps_to_features, family(learner))) else _Watched)(learner)


class _Watched(Copies):
    """Copies of a policy that does not say how it scores. Under a rule, nothing needs watching."""

    learner: Any

    def init(self, problem: Problem, key: PRNGKeyArray) -> CopiesState:
        return super().init(problem, key)._replace(faults={self._refusal(_NOT_ALONE): False})  # type: ignore[dict-item]

    def faults(self, state: CopiesState) -> Faults:
        return state.faults or {}

    def select(self, state: CopiesState, offer: Offer, key: PRNGKeyArray) -> Choice:
        """The chosen arm's copy, if it is shown all arms, must score each as it scores its own."""
        policy = self.learner
        if Need.VARIANCES in needs_of(policy):
            raise SettingError(self._refusal("it reads the arms' variances"))
        if isinstance(policy, Policy) and not (policy.plays_scores() or policy.rule()):
            raise SettingError(
                f"all arms show the same features, and {name_of(policy)} cannot be given one model "
                "for each arm: make it an IndexPolicy. Or put any policies that it holds in "
                "ol.PerArm, and if it then tells arms apart, let its wrap_learner return self"
            )
        if self._scores(of_arm(state.models, 0), alone(offer, jnp.int32(0)), key).shape[-1:] != (
            1,
        ):
            raise SettingError(self._refusal(_NOT_ALONE))
        choice = super().select(state, offer, key)
        model, own = of_arm(state.models, choice.arm), alone(offer, choice.arm)
        self._check_sources(model, own, choice.note, key)
        every = dataclasses.replace(
            offer, features=jnp.broadcast_to(own.features, offer.features.shape)
        )
        together, apart = (self._scores(model, x, key) for x in (every, own))
        agree = jnp.isclose(together, apart, 1e-3, 1e-4, equal_nan=True) | ~offer.available
        faults = {self._refusal(_NOT_ALONE): ~agree.all()}
        return dataclasses.replace(choice, state=(choice.state or state)._replace(faults=faults))

    def _check_sources(self, model: Any, offer: Offer, note: Any, key: PRNGKeyArray) -> None:
        """What seldom shows in play."""

        def after_playing(arm: Array) -> Array:
            z = offer.features[0]
            feedback = Feedback(z, arm, z[0], offer.round, note, context=offer.context)
            teach = lambda x, _: (freeze(self.learner.update(thaw(x), feedback)), None)  # noqa: E731
            return self._scores(thaw(jax.lax.scan(teach, freeze(model), length=2)[0]), offer, key)

        if _depends(lambda key: self._scores(model, offer, key), key):
            cause = "its scores are random, and each copy would toss its own coins"
            raise SettingError(self._refusal(cause))
        if _depends(after_playing, jnp.int32(0)):
            raise SettingError(self._refusal(_NOT_ALONE))

    def _scores(self, model: Any, offer: Offer, key: PRNGKeyArray) -> Array:
        """What is taken from each copy, with the arms last."""
        if self.learner.rule():
            return jnp.stack(self.learner.bounds(model, offer))
        return jnp.asarray(self.learner.scores(model, offer, key), float)

    def _refusal(self, cause: str) -> str:
        return (
            f"all arms show the same features, and {name_of(self.learner)} cannot be given one "
            f"model for each arm unasked: {cause}. Pass ol.PerArm(policy) to do so; or, if it "
            "tells arms apart by itself, let its wrap_learner return self"
        )


def _depends(function: Callable[[Array], Array], argument: Array) -> bool:
    """`vmap` refuses to give one result for many arguments, if that can depend on them."""
    try:
        jax.eval_shape(jax.vmap(function, out_axes=None), argument[None])
    except ValueError as error:
        if "out_axes" not in str(error):
            raise
        return True
    return False
