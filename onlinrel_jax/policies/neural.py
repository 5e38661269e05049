"""Thompson sampling on the last layer of a network."""

import itertools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core import random
from onlinrel_jax.core.batching import when
from onlinrel_jax.core.checks import check_number
from onlinrel_jax.core.normal import Formula
from onlinrel_jax.core.policy import Bounds, Feedback, IndexPolicy, Offer, Problem
from onlinrel_jax.policies.learners.least_squares import TOO_LARGE, LeastSquares
from onlinrel_jax.policies.learners.tally import Tally, tally_for
from onlinrel_jax.policies.settings import Optimizer, build_optimizer, check_optimizer, count

Layers = list[tuple[Float[Array, "inputs outputs"], Float[Array, " outputs"]]]


class Model(NamedTuple):
    layers: Layers  # The last gives the reward, and serves only for training.
    optimizer: Any
    fit: LeastSquares  # On the last hidden layer.
    trainings: Int[Array, ""]


class NeuralState(NamedTuple):
    model: Model
    tally: Tally
    key: PRNGKeyArray


class NeuralLinear(IndexPolicy):
    """NeuralLinear (Riquelme, Tucker and Snoek, 2018): LinTS on features that a network learns.

    φ(z) is the last hidden layer of a ReLU network, and a 1. With V = ridge·I + Σ φφᵀ and
    θ̂ = V⁻¹ Σ r φ over the played arms, each round plays the highest θ·φ(z) for a new

        θ ~ N(θ̂, scale² V⁻¹).

    Every `train_every` rounds, optax trains the network on the squared error of minibatches from
    all rounds so far, and V and θ̂ are computed afresh. So every round is kept, unless the arms are
    fixed. Unlike the paper's, the noise's scale is given, and on a table each arm has a network.

    Args:
        scale, ridge: as in LinTS.
        width, depth: the size and the number of the hidden layers.
        train_every, steps, batch_size: how often it trains, for how many steps, on how many rounds.
        optimizer: the name of an optax optimiser, or a function of the learning rate that builds
            one.
        learning_rate: the optimiser's.
    """

    scale: float = 1.0
    ridge: float = 1.0
    width: int = eqx.field(default=32, static=True, converter=count("width"))
    depth: int = eqx.field(default=1, static=True, converter=count("depth", most=100))
    train_every: int = eqx.field(default=100, static=True, converter=count("train_every"))
    steps: int = eqx.field(default=50, static=True, converter=count("steps", most=10**4))
    batch_size: int = eqx.field(default=32, static=True, converter=count("batch_size", most=4096))
    optimizer: Optimizer = "adam"
    learning_rate: float = 0.01

    by_features_alone = True

    def __check_init__(self) -> None:
        check_number("scale", self.scale, at_least=0)
        check_number("ridge", self.ridge, above=0)
        check_optimizer(self.optimizer)
        check_number("learning_rate", self.learning_rate, above=0)

    def init(self, problem: Problem, key: PRNGKeyArray) -> NeuralState:
        own_key, *keys = random.split(key, self.depth + 2)
        sizes, layers = [problem.dim, *[self.width] * self.depth, 1], []
        for own, (inputs, outputs) in zip(keys, itertools.pairwise(sizes), strict=True):
            drawn = random.normal(own, (inputs + 1, outputs)).astype(float) / (inputs + 1) ** 0.5
            layers.append((drawn[:-1], drawn[-1]))
        memory = build_optimizer(self.optimizer, self.learning_rate).init(layers)
        fit = LeastSquares.from_ridge(self.width + 1, self.ridge)
        tally = tally_for(self, problem, "use KernelUCB, which keeps a budget of points")
        return NeuralState(Model(layers, memory, fit, jnp.int32(0)), tally, own_key)

    def scores(self, state: NeuralState, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return _phi(state.model.layers, offer.features) @ state.model.fit.draw(key, self.scale)

    def arm_probabilities(self, state: NeuralState, offer: Offer) -> Formula:
        return state.model.fit.normal(_phi(state.model.layers, offer.features), self.scale)

    def sample(self, state: NeuralState, offer: Offer, key: PRNGKeyArray) -> Float[Array, " arms"]:
        return self.scores(state, offer, key)

    def bounds(self, state: NeuralState, offer: Offer) -> Bounds:
        features, fit = _phi(state.model.layers, offer.features), state.model.fit
        return Bounds(features @ fit.theta, self.scale * fit.spread(features))

    def update(self, state: NeuralState, feedback: Feedback) -> NeuralState:
        model, tally = state.model, state.tally.add(feedback)
        fit = model.fit.absorb(_phi(model.layers, feedback.features), feedback.reward)
        due = feedback.round // self.train_every

        def trained() -> Model:
            layers, memory = self._trained(model, tally, random.fold_in(state.key, due))
            return Model(layers, memory, self._fit(layers, tally), due)

        latest = when(due > model.trainings, trained, model._replace(fit=fit))
        return NeuralState(latest, tally, state.key)

    def adopt(self, saved: NeuralState, fresh: NeuralState) -> NeuralState:
        model = saved.model._replace(fit=self._fit(saved.model.layers, saved.tally))
        return NeuralState(model, saved.tally, fresh.key)

    def faults(self, state: NeuralState) -> dict[str, Bool[Array, ""]]:
        return state.tally.faults(self) | {TOO_LARGE: state.model.fit.lost_precision()}

    def _trained(self, model: Model, tally: Tally, key: PRNGKeyArray) -> tuple[Layers, Any]:
        optimizer = build_optimizer(self.optimizer, self.learning_rate)
        ends = jnp.cumsum(tally.counts.astype(jnp.int32))
        places = random.uniform(key, (self.steps, self.batch_size)) * ends[-1]
        rows = jnp.searchsorted(ends, jnp.minimum(places.astype(jnp.int32), ends[-1] - 1), "right")

        def loss(layers: Layers, features: Array, rewards: Array) -> Array:
            weights, bias = layers[-1]
            return ((_hidden(layers, features) @ weights[:, 0] + bias - rewards) ** 2).mean()

        def step(so_far: tuple[Layers, Any], batch: tuple[Array, Array]) -> tuple[Any, None]:
            layers, memory = so_far
            changes, memory = optimizer.update(jax.grad(loss)(layers, *batch), memory, layers)
            return (jax.tree.map(jnp.add, layers, changes), memory), None

        batches = tally.features[rows], tally.sums[rows] / tally.counts[rows]
        return lax.scan(step, (model.layers, model.optimizer), batches)[0]

    def _fit(self, layers: Layers, tally: Tally) -> LeastSquares:
        features = _phi(layers, tally.features)
        gram = self.ridge * jnp.eye(self.width + 1) + features.T * tally.counts @ features
        return LeastSquares.from_gram(gram, tally.sums @ features)


def _hidden(layers: Layers, features: Array) -> Array:
    for weights, bias in layers[:-1]:
        features = jax.nn.relu(features @ weights + bias)
    return features


def _phi(layers: Layers, features: Array) -> Array:
    return jnp.concatenate([_hidden(layers, features), jnp.ones_like(features[..., :1])], axis=-1)
