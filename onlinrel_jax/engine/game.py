"""`Game`: one policy in one environment. It is the only place where a round has a meaning."""

import dataclasses
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from onlinrel_jax.core.batching import where
from onlinrel_jax.core.checks import as_count, check_kind
from onlinrel_jax.core.component import changed
from onlinrel_jax.core.environment import Environment
from onlinrel_jax.core.errors import SettingError, SimulationError
from onlinrel_jax.core.metric import Compensated, Metric, Step
from onlinrel_jax.core.parts import Faults, joined, name_of, ready_for
from onlinrel_jax.core.policy import Offer, Policy
from onlinrel_jax.core.precision import as_jax, full_products
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.engine import choosing, delay, demands, keys, measuring, protocol
from onlinrel_jax.engine.admission import admitted
from onlinrel_jax.engine.replay import Replay
from onlinrel_jax.engine.sources import Deal, Reactive, Run, Source, Turn

_PAST_THE_HORIZON = "the game has been played past its horizon"


class Player(NamedTuple):
    """All that one policy carries from round to round. Saved states go by these names."""

    state: Any
    queue: delay.Queue  # The feedback that has yet to reach it.
    metrics: dict[str, Any]
    place: Any  # The source's.
    ended: Bool[Array, ""] | None  # None if nothing can end the run.


class GameState(NamedTuple):
    """Where a game stands. `policy` is the policy's own state."""

    round: Int[Array, ""]  # How many have been played.
    run: Run
    player: Player
    fault: Int[Array, ""]

    @property
    def policy(self) -> Any:
        return thaw(self.player.state)


class Info(NamedTuple):
    """What came of a round."""

    round: Int[Array, ""]
    arm: Any
    reward: Float[Array, ""]
    gap: Float[Array, ""]
    fault: Int[Array, ""]
    played: Bool[Array, ""]


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True, eq=False, init=False)
class Game:
    """One policy in one environment, as two pure functions for one run: `init` and `step`.

    It is a pytree, so `jit`, `vmap` and `grad` reach its settings. Its dtype is JAX's default.

    Args:
        policy: on a table, it is given one model for each arm.
        environment: with its delay and batch, which the game applies.
        horizon: the number of rounds, T.
        metrics: {label: `Metric`}, for `read`.

    Example:
        >>> import jax
        >>> import onlinrel_jax as ol
        >>> game = ol.Game(ol.LinUCB(), ol.LinearBandit(delay=3), horizon=100)
        >>> state, infos = jax.lax.scan(game.step, game.init(seed=1), length=100)
        >>> infos.gap.cumsum().shape
        (100,)
    """

    policy: Policy
    environment: Environment
    horizon: int
    metrics: dict[str, Metric]

    def __init__(
        self,
        policy: Policy,
        environment: Environment,
        horizon: int,
        metrics: Mapping[str, Metric] | None = None,
    ) -> None:
        check_kind("policy", policy, Policy)
        check_kind("environment", environment, Environment)
        if not isinstance(metrics := metrics or {}, Mapping):
            raise SettingError("metrics must be a dict, as {label: metric}")
        for label, metric in metrics.items():
            check_kind(f"metrics[{label!r}]", metric, Metric)
        horizon = as_count("horizon", horizon)
        try:
            (policy,) = admitted({name_of(policy): policy}, environment, horizon).values()
        except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
            raise SettingError(
                "a Game reads the data of its environment when it is made, and these are traced: "
                "make it outside jit or vmap, and pass it in"
            ) from error
        vars(self).update(vars(self.of_admitted(policy, environment, horizon, dict(metrics))))

    def init(
        self, instance: ArrayLike = 0, seed: ArrayLike = 0, root_seed: ArrayLike = 0
    ) -> GameState:
        """The state before round 1 of that run of `simulate`. Each number may be traced."""
        game, root = as_jax(self), keys.root_words(root_seed)
        with full_products():
            run = game.enter(*game.draw_instance(root, *keys.indices(instance=instance, seed=seed)))
            return GameState(jnp.int32(0), run, game.seat(run), jnp.int32(0))

    def step(self, state: GameState, _: None = None) -> tuple[GameState, Info]:
        """Play one round. The second argument is there for `lax.scan`.

        Returns:
            The next state, and an `info` with the `round` (from 1), the `arm` that was chosen, its
            `reward` and its `gap`. `played` is false once the run has ended, and the reward and
            the gap are then 0. `fault` is not 0 once the run has gone wrong, and they are then NaN.
            A log has no gaps, so there those are always NaN.
        """
        return self._step(state)[:2]

    def read(self, state: GameState) -> dict[str, Array]:
        """What the metrics read, by the names that `simulate` gives their variables."""
        readings = as_jax(self).readings(state.player).values()
        named = {name: x for own in readings for name, x in own.items()}
        return {k: x.parts.sum(-1) if isinstance(x, Compensated) else x for k, x in named.items()}

    def check(self, infos: Info) -> None:
        """Raise `SimulationError` for the earliest fault among infos of any shape."""
        faults, rounds = np.broadcast_arrays(infos.fault, infos.round)
        if faults.any():
            first = np.where(faults, rounds, np.iinfo(rounds.dtype).max).argmin()
            messages = list(jax.eval_shape(lambda: self._step(self.init())[2]))
            place = f"policy {name_of(self.policy)!r}, round {rounds.flat[first]}"
            raise SimulationError(f"{place}: {messages[faults.flat[first] - 1]}")

    def _step(self, state: GameState) -> tuple[GameState, Info, Faults]:
        game, run, round = as_jax(self), state.run, state.round + 1
        with full_products():
            player, info, faults = game.play(run, state.player, round, game.deal(run, round))
        faults = joined(faults, {_PAST_THE_HORIZON: round > self.horizon})
        fault = jnp.where(round > self.horizon, len(faults), info.fault)
        fault = jnp.where(state.fault == 0, fault, state.fault)
        reward, gap = where(fault == 0, (info.reward, info.gap), (jnp.nan, jnp.nan))
        info = info._replace(reward=reward, gap=gap, fault=fault)
        return GameState(round, run, player, fault), info, faults

    # `init` and `step` are made of the stages below. `simulate` calls these itself, so that many
    # policies can share a run and a deal.

    def draw_instance(self, root: Array, instance: Array, seed: Array) -> tuple[PRNGKeyArray, Any]:
        instance_key, run_key = keys.run_keys(root, instance, seed)
        return run_key, protocol.instance(self.environment, instance_key, run_key)

    def enter(self, key: PRNGKeyArray, instance: Any) -> Run:
        """A run on that instance, which need not be the drawn one."""
        drawn = self.source.draw(Run(key, instance), jnp.int32(1)).drawn
        is_out_of_range = demands.is_out_of_range(drawn.features, drawn.features.dtype)
        return Run(key, instance, is_out_of_range, protocol.Sizes.of(drawn))

    def seat(self, run: Run) -> Player:
        """The policy before round 1 of a run."""
        policy, environment, first = self.policy, self.environment, jnp.int32(1)
        problem = protocol.problem(environment, run.instance, self.horizon, run.sizes)
        state = protocol.init(policy, problem, keys.round_keys(run.key, 0)[1])
        fixed = None if environment.reacts() else environment.fixed_features(run.instance)
        state = freeze(ready_for(fixed, policy, thaw(state)))
        player = Player(state, None, {}, self.source.first_place(run), None)

        @cache
        def shapes() -> Turn:
            return jax.eval_shape(lambda: self._turn(run, player, first, self.deal(run, first)))

        def some_turn() -> Turn:
            return jax.tree.map(jnp.zeros_like, shapes())

        may_end = policy.can_stop() or bool(environment.log())
        may_end = may_end or (environment.responds() and shapes().outcome.done is not None)
        return player._replace(
            queue=delay.empty_queue(environment, lambda: protocol.feedback(some_turn())),
            metrics=measuring.begin(
                self.metrics, problem, lambda: self._seen(run, some_turn(), state, state)
            ),
            ended=jnp.bool(False) if may_end else None,
        )

    def deal(self, run: Run, round: Array) -> Deal | None:
        """The round's draw, unless each policy needs its own."""
        return self.source.shared(run, round)

    def play(
        self, run: Run, player: Player, round: Array, deal: Deal | None
    ) -> tuple[Player, Info, Faults]:
        """The info's fault is 0, or the number from 1 of the first flag that is up."""
        policy, turn = self.policy, self._turn(run, player, round, deal)
        chosen = player.state if turn.choice.state is None else turn.choice.state
        state, queue, of_learning = delay.deliver(
            self.environment, policy, chosen, player.queue, protocol.feedback(turn)
        )
        seen = self._seen(run, turn, player.state, state)
        metrics, of_metrics = measuring.update(self.metrics, player.metrics, seen)
        faults = joined(
            demands.of_round(self.source, run, turn),
            of_learning,
            demands.unmet_needs(policy, self.source, run, turn.offer),
            choosing.state_faults(policy, player.state, state, turn.offer, turn.faults),
            of_metrics,
        )
        fault = jnp.int32(0)
        for number, flag in reversed(list(enumerate(faults.values(), start=1))):
            fault = jnp.where(flag, number, fault)

        after, played = Player(state, queue, metrics, turn.place, None), jnp.bool(True)
        sums = turn.outcome.reward, turn.outcome.gap, fault
        if player.ended is not None:
            played = ~player.ended & turn.happens
            after = where(played, after, player._replace(ended=None))
            after = after._replace(ended=~played | seen.stops | seen.outcome.done)
            sums = where(played, sums, (0, 0, 0))
        reward, gap, fault = sums
        gap = gap if self.source.knows_means else jnp.full_like(gap, jnp.nan)
        return after, Info(round, turn.choice.arm, reward, gap, fault, played), faults  # type: ignore[arg-type]

    def readings(self, player: Player) -> dict[str, dict[str, Any]]:
        return measuring.read(self.metrics, player.metrics, self.policy)

    def review(self, run: Run, earlier: Player, last: Player, round: Array) -> Bool[Array, " n"]:
        """Whether each of the policy's warnings applies to a run that has reached `round`."""
        offer = protocol.shown_to(self.policy, self.source.last_offer(run, round, last.place))
        flags = jnp.array(protocol.symptoms(self.policy, earlier.state, last.state, offer), bool)
        # A run that a budget has ended is judged as it stood, if it outlasted the earlier state.
        ended = earlier.ended if self.environment.responds() else last.ended
        return flags if ended is None else flags & ~ended

    @property
    def source(self) -> Source:
        kind = (
            Replay if self.environment.log() else Reactive if self.environment.reacts() else Source
        )
        return kind(self.environment)

    def _turn(self, run: Run, player: Player, round: Array, deal: Deal | None) -> Turn:
        def select(offer: Offer, key: PRNGKeyArray) -> Any:
            shown = protocol.shown_to(self.policy, offer)
            return choosing.select(self.policy, player.state, shown, key)

        with protocol.choosing_for(self.policy):
            turn = self.source.turn(run, round, deal, player.place, select)
        return turn._replace(offer=protocol.shown_to(self.policy, turn.offer))

    def _seen(self, run: Run, turn: Turn, state: Any, next_state: Any) -> Step:
        """What metrics are shown. They may show the policy other arms, so it has no shortcut."""
        policy, drawn, offer = self.policy, turn.drawn, turn.offer
        is_known = self.source.knows_means and not (drawn.means is None or drawn.rewards is None)
        return Step(
            offer=offer,
            choice=turn.choice,
            reward=turn.outcome.reward,  # type: ignore[arg-type]
            instance=turn.instance,
            policy=policy,
            state=ready_for(None, policy, thaw(state)),
            next_state=ready_for(None, policy, thaw(next_state)),
            stops=protocol.stops(policy, next_state, offer),
            key=keys.metrics_key(run.key, offer.round),
            _truth=(drawn.means, drawn.rewards) if is_known else None,
            outcome=turn.outcome
            if turn.outcome.done is not None
            else changed(turn.outcome, done=False),
        )

    @classmethod
    def of_admitted(cls, *fields: Any) -> "Game":
        """With no checks, from the policy, the environment, the horizon and the metrics."""
        game = object.__new__(cls)
        vars(game).update(zip(("policy", "environment", "horizon", "metrics"), fields, strict=True))
        return game

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], int]:
        names = "policy", "environment", "metrics"
        return [(jax.tree_util.GetAttrKey(x), getattr(self, x)) for x in names], self.horizon

    @classmethod
    def tree_unflatten(cls, horizon: int, parts: Any) -> "Game":
        policy, environment, metrics = parts
        return cls.of_admitted(policy, environment, horizon, metrics)
