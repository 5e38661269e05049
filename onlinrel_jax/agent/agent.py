"""`Agent`: one policy, stepped by hand."""

import dataclasses
import itertools
import warnings
from typing import Any

import jax
import numpy as np

from onlinrel_jax.agent import files, steps
from onlinrel_jax.agent.chances import chances
from onlinrel_jax.agent.memory import Decision, Open
from onlinrel_jax.agent.stepper import Stepper
from onlinrel_jax.agent.symptoms import rounds_alike
from onlinrel_jax.analysis.files import PathLike
from onlinrel_jax.core.checks import as_array, as_count, as_mask
from onlinrel_jax.core.component import are_alike, describe
from onlinrel_jax.core.errors import PolicyWarning, SettingError
from onlinrel_jax.core.history import History
from onlinrel_jax.core.parts import warnings_of
from onlinrel_jax.core.policy import Bounds, Feedback, Offer, Policy
from onlinrel_jax.data.matching import offered_arms, past_rounds
from onlinrel_jax.engine.symptoms import earlier_round


class Agent(Stepper):
    """Steps one policy by hand, with NumPy arrays in and out.

    With the same features and rewards, it chooses as that seed of `simulate`'s instance 0 does.
    A call that fails leaves the agent as it was.

    Args:
        policy: any policy.
        dim, arms: a round's features have shape [arms, dim]. The number of arms may change from
            round to round if they share one model; the policy's formulas still take `arms` for K.
        horizon: the T in the policy's formulas. The agent may play on past it.
        seed: decides the policy's own randomness, such as ties.
        dtype: as in `simulate`.
        theta_norm, noise_scale: ‖θ‖ and the noise's standard deviation, which `simulate` takes from
            the environment. A policy with a δ needs them to keep it, where they are large.

    Attributes:
        round: the number of the coming round, from 1.
        policy, state: either may be assigned. The state then goes on under the policy's settings.
            One from `saved_state` brings its round with it.
        open_choices: a `Decision` for each choice that awaits its reward.

    Example:
        >>> import onlinrel_jax as ol
        >>> agent = ol.Agent(ol.LinUCB(), dim=2, arms=2, horizon=100)
        >>> agent.select([(1, 0), (0, 2)])
        1
        >>> agent.update(reward=1.0)
        >>> print(agent.explain([(1, 0), (0, 2)]).estimate)
        [0.  0.8]
    """

    def select(self, features: Any, available: Any = None) -> int:
        """Choose among features [arms, dim]. `available` is a mask [arms].

        Each call draws afresh for the same round, and `update(reward)` is about the latest.
        """
        decision = self._decide(features, available)
        self._memory.selected = decision.round
        self._memory.selects += 1
        return decision.arm

    def choose(self, features: Any, available: Any = None) -> Decision:
        """Like `select`, but it uses up a round, and the choice stays open while others are made.

        Pass what it returns to `update`, in any order.
        """
        decision = self._decide(features, available)
        self._end_round()
        return decision

    def update(self, reward: float, choice: Decision | None = None) -> None:
        """Learn the reward of a choice from `choose`, or else of the latest `select`."""
        memory = self._memory
        if choice is None and memory.selected is None:
            raise SettingError(
                "update needs a select before it, or what choose returned; for another's choice, "
                "use observe"
            )
        if choice is not None and choice not in self.open_choices:
            raise SettingError(
                f"{choice!r} is not open: it has had its reward, or is another agent's"
            )
        round = memory.selected if choice is None else choice[1]
        self._learn(memory.open[round], reward, ends_round=round == memory.selected)  # type: ignore[index]
        memory.open.pop(round, None)  # type: ignore[arg-type]

    def observe(self, features: Any, arm: int, reward: float) -> None:
        """Learn from a round that the agent did not choose."""
        offer, count = self._offer(features)
        arm = as_count("arm", arm, least=0, most=count - 1)
        note = self._steps(steps.note_for, self._memory.state, offer, np.int32(arm))
        self._learn(Open(Decision(arm, self.round, None), offer, note), reward, ends_round=True)

    def observe_many(self, features: Any, rewards: Any, arms: Any = None) -> None:
        """Learn from past rounds at once, as if by `observe` for each.

        `features` are the played arms' [rounds, dim], or all arms' [rounds, arms, dim]. `arms`
        says which were played. It is needed beside all arms' features, and under `PerArm`.
        """
        past, memory = History.checked(**past_rounds(features, rewards, arms)), self._memory
        self._check_offer(past.features, np.ones(self.arms, bool))
        first = np.int32(self.round)
        state, faults = self._steps(steps.teach, memory.state, past, self._problem, first)
        self._raise_faults(faults)
        memory.rounds_alike = rounds_alike(self.policy, past.features, memory.rounds_alike)
        memory.state = state
        self._end_round(len(past.rewards))

    def explain(self, features: Any) -> Bounds:
        """The `estimate` and the `width` of each arm."""
        offer, count = self._offer(features)
        bounds = self._steps(steps.bounds, self._memory.state, offer)
        return jax.tree.map(lambda x: np.array(x)[:count], bounds)

    def probabilities(
        self, features: Any, available: Any = None, *, samples: int = 10_000
    ) -> np.ndarray:
        """The probability that each arm would be chosen. The agent stays as it is.

        They are exact where they have a formula, as those of EpsilonGreedy do. Otherwise, as for
        Thompson sampling on three arms, they are the shares in that many `samples`, with a standard
        error of at most 0.5/sqrt(samples).
        """
        (offer, count), samples = self._offer(features, available), as_count("samples", samples)
        state = self._memory.state
        arms, declared, faults = self._steps(steps.sample_choices, state, offer, samples=samples)
        self._raise_faults(faults)
        return chances(arms[None], None if declared is None else declared[None], count)[0]

    def probabilities_many(
        self, features: Any, available: Any = None, *, samples: int = 100, seed: int = 0
    ) -> np.ndarray:
        """`probabilities` for many offers at once, as an array [offers, arms].

        `features` are [offers, arms, dim], or [offers, 1, dim] if all arms show the same.
        `available` is a mask [offers, arms]. Another `seed` gives other samples.
        """
        features, available = offered_arms(features, available)
        size = 1 if np.shape(features)[1:2] == (1,) else self.arms
        features = as_array("features", features, offers=None, arms=size, dim=self.dim)
        count, samples = len(features), as_count("samples", samples)
        mask = np.ones((count, self.arms), bool) if available is None else available
        mask = as_mask("available", mask, offers=count, arms=self.arms)
        self._check_offer(features, mask)
        # Filled up to a multiple of a power of two, so that few sizes are ever compiled.
        rows = np.arange(count + -count % (1 << max(count.bit_length() - 3, 0))) % count
        offers = Offer(features[rows].astype(self.dtype), mask[rows], np.int32(self.round))  # type: ignore[arg-type]
        arguments = self._memory.state, offers, np.int32(as_count("seed", seed, least=0))
        *drawn, faults = self._steps(steps.sample_rounds, *arguments, samples=samples)
        self._raise_faults(faults)
        arms, declared = jax.tree.map(lambda x: np.asarray(x)[:count], drawn)
        return chances(arms, declared, self.arms)

    def recommend(self, features: Any, available: Any = None) -> int:
        """The arm that the policy names as the best: by default that of the highest estimate."""
        offer, _ = self._offer(features, available)
        return int(self._steps(steps.recommend, self._memory.state, offer))

    def should_stop(self, features: Any, available: Any = None) -> bool:
        """Whether the policy would stop after the latest round, which offered these features."""
        offer, _ = self._offer(features, available)
        offer = dataclasses.replace(offer, round=np.int32(max(1, self.round - 1)))  # type: ignore[arg-type]
        return bool(self._steps(steps.stops, self._memory.state, offer))

    def save(self, path: PathLike) -> None:
        """Write the settings, the state and the open choices to a file of arrays and text."""
        files.write(path, self.policy, *self._flattened())

    @classmethod
    def load(cls, path: PathLike, policy: Policy | type | list[type] | None = None) -> "Agent":
        """Go on from a file of `save`. Opening it runs no code.

        A built-in policy is rebuilt from the file. For your own, pass its class, or a list of the
        classes that it is made of. If a setting is a function, pass the policy itself. That may
        also be one with other settings, which then apply.
        """
        facts, arrays = files.read(path)
        changed = isinstance(policy, Policy) and not are_alike(describe(policy), facts["described"])
        if not isinstance(policy, Policy):
            classes = (
                [] if policy is None else policy if isinstance(policy, list | tuple) else [policy]
            )
            if not all(isinstance(x, type) for x in classes):
                raise SettingError(
                    f"policy must be a policy, a class or a list of classes, not {policy!r}"
                )
            policy = files.rebuilt(facts["policy"], arrays, list(classes))
        agent = cls.__new__(cls)
        agent.__setstate__({"policy": policy, "facts": facts, "arrays": arrays})
        if changed:
            agent.state = agent.saved_state()
        return agent

    def _decide(self, features: Any, available: Any) -> Decision:
        (offer, _), memory = self._offer(features, available), self._memory
        choice, faults = self._steps(steps.select, memory.state, offer, np.int32(memory.selects))
        self._raise_faults(faults)
        is_known = choice.probability is not None and not np.isnan(choice.probability)
        chance = float(choice.probability) if is_known else None
        decision = Decision(int(choice.arm), self.round, chance)
        if self.round in memory.open and self.round != memory.selected:
            raise SettingError(f"round {self.round} has an open choice already: give it its reward")
        memory.open.pop(memory.selected, None)  # type: ignore[arg-type]
        memory.open[self.round], memory.selected = Open(decision, offer, choice.note), None
        memory.state = memory.state if choice.state is None else choice.state
        return decision

    def _learn(self, chosen: Open, reward: Any, *, ends_round: bool) -> None:
        (arm, round, _), offer, note = chosen
        memory, reward = self._memory, as_array("reward", reward).astype(self.dtype)
        features = np.asarray(offer.features)
        feedback = Feedback(features[arm], np.int32(arm), reward, offer.round, note)
        state, faults = self._steps(steps.update, memory.state, feedback, offer)
        self._raise_faults(faults)
        if round == self.horizon and warnings_of(self._steps.policy):
            self._warn_of_symptoms(state, offer)
        shown = features[None, features.any(1) | np.asarray(offer.available)]
        memory.rounds_alike = rounds_alike(self.policy, shown, memory.rounds_alike)
        memory.state = state
        memory.earlier = state if round == earlier_round(self.horizon) else memory.earlier
        if ends_round:
            self._end_round()

    def _warn_of_symptoms(self, state: Any, offer: Offer) -> None:
        symptoms = self._steps(steps.symptoms, self._memory.earlier, state, offer)
        for message in itertools.compress(warnings_of(self._steps.policy), symptoms):
            warnings.warn(message, PolicyWarning, stacklevel=4)

    def _end_round(self, rounds: int = 1) -> None:
        memory = self._memory
        memory.open.pop(memory.selected, None)  # type: ignore[arg-type]
        memory.round, memory.selected, memory.selects = memory.round + rounds, None, 0
