"""Users' code does what it says, or is refused with the cause."""

import random
import threading
import types
import warnings

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax
from jax.experimental import io_callback

import onlinrel_jax as ol
from tests.helpers import Always, Gap, Stateless, run_python, simulate

pytestmark = pytest.mark.xdist_group("users_code")

BONUS = 1.0
WEIGHTS = np.ones(1000)
GENERATOR = np.random.default_rng(0)
UTILITIES = types.ModuleType("utilities")
UTILITIES.generator, UTILITIES.weights = np.random.default_rng(1), {"last": np.arange(2.0)}
TABLE = ol.ClassificationBandit(np.random.default_rng(0).normal(size=(60, 2)), [0, 1, 2] * 20)


def scoring(function):
    """A stateless policy whose scores are `function(offer, key)`."""

    class Scoring(Stateless, ol.IndexPolicy):
        def scores(self, state, offer, key):
            return function(offer, key)

    return Scoring()


def regret(policy, environment=None, **settings):
    return simulate(policy, environment or Gap(1.0), 10, **settings)["regret"][..., -1].item()


def add_bonus(_, scores):
    return scores.at[1].add(BONUS)


@jax.jit
def jitted_bonus(scores):
    return scores.at[1].add(BONUS)


@pytest.mark.parametrize(
    "scores",
    [
        lambda offer, key: lax.fori_loop(0, offer.round, add_bonus, jnp.zeros(2)),
        lambda offer, key: jitted_bonus(jnp.zeros(2)),
        lambda offer, key: jnp.asarray(WEIGHTS)[offer.round] * jnp.arange(2),
    ],
)
@pytest.mark.slow
def test_a_global_that_an_inner_function_reads_is_never_stale(scores, monkeypatch):
    policy = scoring(scores)
    assert regret(policy) == 0
    monkeypatch.setitem(globals(), "BONUS", -1.0)
    monkeypatch.setitem(globals(), "WEIGHTS", -WEIGHTS)
    assert regret(policy) == 10
    assert ol.Agent(policy, 2, 2, 10).select(np.eye(2)) == 0


@pytest.mark.slow
def test_an_array_that_is_edited_in_place_is_never_stale():
    policy = scoring(lambda offer, key: offer.features @ UTILITIES.weights["last"])
    assert regret(policy) == 0
    UTILITIES.weights["last"] *= -1
    assert regret(policy) == 10


def test_each_agent_explains_with_the_code_that_it_was_made_with(monkeypatch):
    class Wide(Always):
        def bounds(self, state, offer):
            return ol.Bounds(jnp.zeros(2), jnp.full(2, BONUS))

    earlier = ol.Agent(Wide(), 2, 2, 10)
    monkeypatch.setitem(globals(), "BONUS", 3.0)
    assert ol.Agent(Wide(), 2, 2, 10).explain(np.eye(2)).width[0] == 3
    assert earlier.explain(np.eye(2)).width[0] == 1


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(2),  # noqa: NPY002
        lambda: np.random.default_rng().random(2),
        lambda: np.zeros(2) + (random.random() < 1e-9),
        lambda: np.zeros(2) + (GENERATOR.random() < 1e-9),
        lambda: np.zeros(2) + (UTILITIES.generator.random() < 1e-9),
        lambda: np.zeros(2) + (np.random.default_rng().random() < 1e-9),
    ],
)
def test_a_draw_from_another_generator_is_refused(draw):
    with pytest.raises(ol.SettingError, match=r"Scoring does not do the same.*ol\.random"):
        regret(scoring(lambda offer, key: jnp.asarray(draw())))


def test_a_draw_in_another_thread_is_not_the_policys():
    def scores(offer, key):
        (other := threading.Thread(target=random.random)).start()
        other.join()
        return jnp.arange(2)

    assert regret(scoring(scores)) == 0


def test_a_seeded_constant_is_no_draw():
    constant = scoring(lambda offer, key: jnp.sort(np.random.default_rng(0).random(2)))
    assert regret(constant) == 0


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("pure", [True, False])
@pytest.mark.slow
def test_a_callback_keeps_its_digits_and_is_never_stale(dtype, pure):
    def scores(offer, key):
        shape = jax.ShapeDtypeStruct((2,), offer.features.dtype)
        close = 1 + jnp.arange(2) * jnp.finfo(shape.dtype).eps
        if pure:
            return jax.pure_callback(on_host, shape, close, vmap_method="sequential")
        return io_callback(on_host, shape, close)

    policy = scoring(scores)
    for sign, expected in [(1, 0), (-1, 10)]:

        def on_host(x, sign=sign):
            return sign * (np.asarray(x) - 1)

        assert regret(policy, dtype=dtype) == expected


class AlwaysOne(ol.EpsilonGreedy):
    def select(self, state, offer, key):
        return ol.Choice(jnp.int32(1))


class StagedOne(ol.SupLinUCB):
    def select(self, state, offer, key):
        return ol.Choice(jnp.int32(1), note=jnp.int32(0))


@pytest.mark.parametrize("policy", [AlwaysOne(), ol.PerArm(AlwaysOne()), StagedOne()])
def test_a_subclass_s_select_is_not_passed_over_on_a_table(policy):
    with pytest.raises(ol.SettingError, match="its own select would be passed over"):
        simulate(policy, TABLE, 20)


@pytest.mark.slow
def test_a_score_that_depends_on_the_arm_s_number_only_later_stops_the_run():
    def late(offer, key):
        return (offer.round >= 9) * (jnp.arange(len(offer.available)) == 1)

    with pytest.raises(ol.SimulationError, match=r"round 9: .* depends on its number"):
        simulate(scoring(late), TABLE, 20)


def test_a_score_that_depends_on_which_arm_was_played_is_refused():
    class Remembers(ol.IndexPolicy):
        def init(self, problem, key):
            return 0, 0

        def update(self, state, feedback):
            return feedback.arm, state[0]

        def scores(self, state, offer, key):
            return offer.features[:, 0] * jnp.where(offer.round > 9, state[1], 1)

    with pytest.raises(ol.SettingError, match="depends on its number"):
        simulate(Remembers(), TABLE, 20)


@pytest.mark.slow
def test_a_watched_policy_plays_as_one_that_was_put_in_per_arm():
    class Mine(ol.LinUCB):
        pass

    result = simulate({"unasked": Mine(), "asked": ol.PerArm(Mine())}, TABLE, 40, seeds=4)
    np.testing.assert_array_equal(*result["regret"])


class Counts(Always):
    n: int = 10**10
    weight: float = 1.0

    def traces(self):
        return {"n": lambda state, offer, choice: self.n}


@pytest.mark.parametrize(
    "policy", [Counts(), Counts(n=10**30), Counts(n=1, weight=1e39), Counts(n=1, weight=1e-50)]
)
def test_a_number_that_the_dtype_would_change_is_refused(policy):
    with pytest.raises(ol.SettingError, match=r"Counts\.(n|weight) is too large or too small"):
        regret(policy)


def test_a_large_integer_is_exact_in_64_bits():
    assert simulate(Counts(), Gap(), 1, traces=["n"], dtype="float64")["n"].item() == 10**10


@pytest.mark.slow
def test_a_large_offset_makes_no_ties_and_is_refused_by_default():
    class Offset(ol.Environment):
        def draw(self, instance, round, key):
            means = 1e5 + 0.1 * ol.random.normal(key, (5,))
            return ol.Round(means[:, None], means, means)

    exact = scoring(lambda offer, key: offer.features[:, 0])
    with pytest.raises(ol.SettingError, match="float32 can hardly resolve"):
        regret(exact, Offset())
    with pytest.warns(UserWarning, match="float32 can hardly resolve"):
        assert regret(exact, Offset(), dtype="float32") == 0
    assert regret(exact, Offset(), dtype="float64") == 0


def test_every_warning_of_a_run_is_given():
    class Worried(Always):
        def warnings(self):
            return {x: lambda *_, x=x: x != "second" for x in ("first", "second", "third")}

    with warnings.catch_warnings(record=True, action="always") as caught:
        regret(Worried())
    assert [str(x.message).split()[-1] for x in caught] == ["first", "third"]


@pytest.mark.slow
def test_a_policy_learns_nothing_after_its_log_has_ended():
    class CountsUpdates(Stateless):
        def init(self, problem, key):
            return 0

        def select(self, state, offer, key):
            return ol.Choice(0)

        def update(self, state, feedback):
            return state + 1

        def wrap_learner(self, wrapper):
            return self

    log = ol.LoggedBandit([0, 1] * 5, [0, 1] * 5, uniform=True)
    with pytest.warns(UserWarning, match="the log ran out"):
        result = simulate(CountsUpdates(), log, 20, keep_states=True)
    assert ol.saved_state(result, "CountsUpdates").arrays[""] == 5


class Network(ol.IndexPolicy):
    def init(self, problem, key):
        network = eqx.nn.MLP(problem.dim, "scalar", 8, 1, key=key)
        return network, optax.adam(0.03).init(eqx.filter(network, eqx.is_array))

    def scores(self, state, offer, key):
        return jax.vmap(state[0])(offer.features)

    def update(self, state, feedback):
        network, memory = state
        gradient = eqx.filter_grad(lambda x: (x(feedback.features) - feedback.reward) ** 2)(network)
        changes, memory = optax.adam(0.03).update(gradient, memory)
        return eqx.apply_updates(network, changes), memory


@pytest.mark.slow
def test_a_network_in_the_state_learns():
    result = simulate([Network(), ol.Uniform()], ol.LinearBandit(3, 5, delay=1), 300, instances=8)
    assert ol.compare(result)["high"].item() < 0
    assert np.isfinite(regret(Network(), TABLE))
    agent = ol.Agent(Network(), 2, 2, 10)
    agent.observe(np.eye(2), 0, 1.0)
    assert isinstance(agent.state[0], eqx.nn.MLP)
    assert agent.state[0].activation is jax.nn.relu


class Mistaken(ol.IndexPolicy):
    line: str
    size: int = 2

    def init(self, problem, key):
        return jnp.zeros(2)

    def update(self, state, feedback):
        return state

    def scores(self, state, offer, key):
        return eval(self.line)


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("state if self.size > 1 else -state", "jnp.where"),
        ("max(state[0], 1)", "jnp.maximum"),
        ("jnp.zeros(self.size)", "static=True"),
        ("jnp.eye(self.size)", "static=True"),
        ("state[: self.size]", "dynamic_slice"),
        ("range(self.size)", "static=True"),
        ("np.linalg.norm(state)", "jnp for np"),
        ("float(state[0])", "plain number"),
        ("state[state > 0]", "mask"),
        ("state.__setitem__(0, 1)", r"at\[i\].set"),
        ("state + jnp.zeros(3)", "incompatible shapes"),
    ],
)
def test_a_mistake_gets_its_cure(line, cure):
    with pytest.raises(ol.SettingError, match=f"line 1, in <module>: .*{cure}"):
        regret(Mistaken(line))


@pytest.mark.slow
def test_a_script_s_mistake_is_shown_in_a_few_lines(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import onlinrel_jax as ol\n"
        "class Mine(ol.LinUCB):\n"
        "    def radius(self, state, round):\n"
        "        return 1 if self.alpha > 1 else 2\n"
        "ol.simulate(Mine(), ol.LinearBandit(), 10)\n"
    )
    lines = run_python(tmp_path / "mine.py", check=False).stderr.splitlines()
    assert len(lines) <= 8
    assert "mine.py, line 4, in Mine.radius, `return 1 if self.alpha > 1 else 2`" in lines[-1]
