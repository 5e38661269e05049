"""Kernel ridge regression, in the span of a limited number of points."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.batching import when
from onlinrel_jax.core.checks import check_choice, check_number
from onlinrel_jax.core.policy import Bounds, Feedback, Learner, Offer, Problem, Symptom
from onlinrel_jax.policies.learners.least_squares import TOO_LARGE, LeastSquares
from onlinrel_jax.policies.settings import count

Kernel = str | Callable[[Array, Array], Array]
as_budget = count("budget", most=4096)


def _matern(square: Array) -> Array:
    distance = jnp.sqrt(5 * square)
    return (1 + distance + distance**2 / 3) * jnp.exp(-distance)


_OF_SQUARED_DISTANCE = {"rbf": lambda square: jnp.exp(-square / 2), "matern": _matern}
_JITTER = 1000  # Roundings added to the kernel's diagonal, which keep its factor from blowing up.
_TOO_FEW = (
    "the kernel's budget of points is spent, and they leave much of the arms on offer uncovered: "
    "raise the budget or the lengthscale"
)


class Basis(NamedTuple):
    points: Float[Array, "budget dim"]
    whitener: Float[Array, "budget budget"]  # L⁻ᵀ, where LLᵀ is the kernel among the points.
    size: Int[Array, ""]


class KernelState(NamedTuple):
    basis: Basis
    fit: LeastSquares  # On the features φ(z) = L⁻¹ k(points, z).
    settings: Float[Array, " 2"]  # Those under which it was learnt.
    other_settings: Bool[Array, ""]


class KernelRidge(Learner):
    """Kernel ridge regression. With the played arms' kernel matrix G, rewards r, and k = k(·, z),

        estimate = kᵀ(G + ridge·I)⁻¹r,    width² = (k(z, z) − kᵀ(G + ridge·I)⁻¹k) / ridge.

    A played arm is kept as a point if the points so far leave more than `novelty` of its k(z, z)
    unexplained, and the budget is not spent. Any other is learnt through its projection on the
    points (Csató and Opper, 2002). So no reward is lost, and a round costs O(K·budget²). It warns
    if the budget is too small for the arms.

    Args:
        kernel: "rbf", "matern" (of smoothness 5/2), or a JAX function of two feature vectors.
        lengthscale: divides the features before the kernel sees them.
        ridge: the penalty of the regression.
        budget: the most points that are kept, up to 4,096.
        novelty: between 0 and 1.
    """

    kernel: Kernel = "rbf"
    lengthscale: float = 1.0
    ridge: float = 1.0
    budget: int = eqx.field(default=100, static=True, converter=as_budget)
    novelty: float = 0.01

    by_features_alone = True

    def __check_init__(self) -> None:
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, _OF_SQUARED_DISTANCE)
        check_number("lengthscale", self.lengthscale, above=0)
        check_number("ridge", self.ridge, above=0)
        check_number("novelty", self.novelty, at_least=0, below=1)

    def init(self, problem: Problem, key: PRNGKeyArray) -> KernelState:
        room = min(self.budget, problem.arms) if problem.fixed_arms else self.budget
        return KernelState(
            basis=Basis(jnp.zeros((room, problem.dim)), jnp.zeros((room, room)), jnp.int32(0)),
            fit=LeastSquares.from_ridge(room, self.ridge),
            settings=jnp.array([self.lengthscale, self.ridge], float),
            other_settings=jnp.bool(False),
        )

    def bounds(self, state: KernelState, offer: Offer) -> Bounds:
        features, _, left = self._embedded(state.basis, offer.features)
        square = state.fit.squares(features) + left / self.ridge
        return Bounds(features @ state.fit.theta, jnp.sqrt(square))

    def update(self, state: KernelState, feedback: Feedback) -> KernelState:
        points, whitener, size = basis = state.basis
        (features,), (whole,), (left,) = self._embedded(basis, feedback.features[None])
        jitter = _JITTER * jnp.finfo(left.dtype).eps * whole
        is_new = (left > self.novelty * whole + 2 * jitter) & (size < len(points))
        axis, height = (jnp.arange(len(points)) == size) & is_new, jnp.sqrt(left + jitter)

        def extended() -> Basis:
            column = (axis - whitener @ features) / height
            more = jnp.where(axis[:, None], feedback.features, points)
            return Basis(more, jnp.where(axis, column[:, None], whitener), size + 1)

        fit = state.fit.absorb(features + axis * height, feedback.reward)
        return state._replace(basis=when(is_new, extended, basis), fit=fit)

    def adopt(self, saved: KernelState, fresh: KernelState) -> KernelState:
        return saved._replace(other_settings=(saved.settings != fresh.settings).any())

    def faults(self, state: KernelState) -> dict[str, Bool[Array, ""]]:
        return {
            TOO_LARGE: state.fit.lost_precision(),
            "a kernel fit cannot go on from a state that had another lengthscale or ridge": (
                state.other_settings
            ),
        }

    def warnings(self) -> dict[str, Symptom]:
        return {_TOO_FEW: self._leaves_much}

    def _leaves_much(self, earlier: KernelState, last: KernelState, offer: Offer) -> Array:
        _, whole, left = self._embedded(last.basis, offer.features)
        uncovered = left @ offer.available > (0.1 + self.novelty) * (whole @ offer.available)
        return (last.basis.size == self.budget) & uncovered

    def _embedded(self, basis: Basis, arms: Array) -> tuple[Array, Array, Array]:
        """Each arm's φ(z), its k(z, z), and the part of that which φ(z) leaves unexplained."""
        with_points = jax.vmap(self._kernel, (None, 0))
        features = jax.vmap(with_points, (0, None))(arms, basis.points) @ basis.whitener
        whole = jax.vmap(self._kernel)(arms, arms)
        return features, whole, jnp.maximum(whole - (features**2).sum(1), 0)

    def _kernel(self, x: Array, y: Array) -> Array:
        if callable(self.kernel):
            return jnp.asarray(self.kernel(x / self.lengthscale, y / self.lengthscale), float)
        return _OF_SQUARED_DISTANCE[self.kernel](((x - y) ** 2).sum() / self.lengthscale**2)
