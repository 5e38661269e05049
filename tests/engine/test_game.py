"""A user's own loop over `Game.step` plays the runs of `simulate`."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import onlinrel_jax as ol
from tests.helpers import Always, Gap, simulate

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3, 2))
Y = X[..., 0].argmax(1)
HORIZON = 40


def scan(game, *run):
    return jax.lax.scan(game.step, game.init(*run), length=game.horizon)


@pytest.mark.parametrize(
    ("policy", "environment"),
    [
        (ol.LinTS(), ol.LinearBandit(2, 3, delay=3, batch=4, availability=0.6)),
        (ol.SupLinRel(width_scale=0.1), ol.LinearBandit(2, 3, delay=1)),
        (ol.LinUCB(), ol.LinearBandit(4, 64, fixed_arms=True)),
        (ol.EpsilonGreedy(lambda t: 3 / t), ol.ClassificationBandit(X[:, 0], Y)),
        (ol.LinUCB(), ol.ArrayBandit(X, X[..., 0])),
        (ol.OnLinRel(), ol.Tiring(ol.LinearBandit(2, 3), delay=2)),
        (ol.UntilCertain(ol.LinUCB(0.3), 0.3), ol.LinearBandit(2, 3, fixed_arms=True)),
    ],
    ids=["delay", "stages", "fixed arms", "table", "arrays", "reacting", "stopping"],
)
@pytest.mark.slow
def test_a_scan_gives_the_runs_of_simulate(policy, environment):
    game, runs = ol.Game(policy, environment, HORIZON), np.array([[0, 0], [5, 3], [5, 0], [0, 3]])
    play = jax.jit(jax.vmap(lambda game, *run: scan(game, *run)[1], (None, 0, 0, None)))
    infos = play(game, *runs.T, 7)
    result = simulate(policy, environment, HORIZON, instances=[0, 5], seeds=[0, 3], root_seed=7)
    game.check(infos)
    for name, gains in {"regret": infos.gap, "reward": infos.reward}.items():
        expected = [result[name].sel(instance=i, seed=s)[0] for i, s in runs]
        np.testing.assert_allclose(gains.cumsum(1), expected, atol=1e-4)
    assert infos.played.all() != policy.can_stop()


@pytest.mark.slow
def test_a_log_is_replayed_until_it_ends():
    log = ol.LoggedBandit(Y, X[:, 0, 1], features=X[:, 0], uniform=True)
    _, infos = scan(ol.Game(ol.LinUCB(), log, 150))
    with pytest.warns(UserWarning, match="ran out"):
        result = simulate(ol.LinUCB(), log, 150).squeeze()
    assert infos.played.sum() == result["accepted"] < 150
    assert infos.reward.sum() == pytest.approx(
        result["reward"].dropna("round")[-1].item(), abs=1e-4
    )
    assert np.isnan(infos.gap).all()


def test_a_root_seed_has_64_bits_and_may_be_traced():
    game = ol.Game(Always(), Gap(), 2)
    with jax.enable_x64():
        plain, traced, low = (
            jax.random.key_data(init(root_seed=root).run.key)
            for init, root in [
                (game.init, 2**40 + 1),
                (jax.jit(game.init), 2**40 + 1),
                (game.init, 1),
            ]
        )
    assert plain.tolist() == traced.tolist() != low.tolist()


def test_a_fault_makes_the_later_gaps_nan_and_check_names_it():
    class Late(Always):
        def select(self, state, offer, key):
            return ol.Choice(jnp.where(offer.round == 3, 7, 0))

    _, infos = scan(game := ol.Game(Late(), Gap(), 5))
    assert np.isnan(infos.gap).tolist() == (infos.fault > 0).tolist() == [0, 0, 1, 1, 1]
    with pytest.raises(ol.SimulationError, match=r"'Late', round 3: .* outside 0 to 1"):
        game.check(infos)


def test_a_game_cannot_be_played_past_its_horizon():
    game = ol.Game(Always(), ol.ArrayBandit(X[:2], X[:2, :, 0]), 2)
    step, state = jax.jit(game.step), game.init()
    for _ in range(3):
        state, info = step(state)
    with pytest.raises(ol.SimulationError, match="round 3: the game has been played past"):
        game.check(info)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ol.Game(ol.BetaTS(), ol.LinearBandit(), 5), "BetaTS needs rewards between"),
        (lambda: ol.Game(ol.LinUCB, Gap(), 5), "write LinUCB()"),
        (lambda: ol.Game(Always(), ol.ArrayBandit(X, X[..., 0]), 201), "only 200 rounds"),
        (lambda: ol.Game(Always(), Gap(), 5).init(seed=-1), "seed must be"),
        (lambda: jax.jit(ol.Game(Always(), Gap(), 5).init)(0.5), "instance must be one whole"),
        (
            lambda: jax.jit(lambda x: ol.Game(Always(), x, 5))(ol.ArrayBandit(X, X[..., 0])),
            "make it outside jit",
        ),
        (lambda: jax.grad(lambda x: simulate(ol.LinUCB(x), Gap(), 5))(1.0), r"ol\.Game"),
    ],
)
def test_bad_input_is_named(build, cause):
    with pytest.raises(ol.SettingError, match=cause):
        build()


class Flagged(Always):
    flag: bool = True
    word: str = "word"
    schedule: object = jnp.sqrt


@pytest.mark.parametrize(
    "part",
    [
        ol.LinearBandit(),
        ol.Tiring(ol.LinearBandit(features=lambda key: jnp.eye(3))),
        ol.SharedContext(),
        ol.ClassificationBandit(X[:, 0], Y),
        ol.KernelUCB(alpha=jnp.log),
        ol.OFUL(theta_bound="oracle"),
        ol.NeuralLinear(),
        Flagged(),
    ],
    ids=lambda part: type(part).__name__,
)
def test_only_numbers_are_leaves(part):
    assert not any(isinstance(x, bool) for x in jax.tree.leaves(part))
    assert jax.tree.structure(jax.jit(lambda x: x)(part)) == jax.tree.structure(part)


@pytest.mark.slow
def test_vmap_reaches_the_settings_of_a_policy_and_an_environment():
    def regret(alpha, theta, noise_sd):
        game = ol.Game(ol.LinUCB(alpha), ol.LinearBandit(theta=theta, noise_sd=noise_sd), HORIZON)
        return scan(game)[1].gap.sum()

    settings = np.array([0.1, 3]), np.array([[1.0, 0], [0.5, -2]]), np.array([0.1, 1])
    expected = [
        simulate(ol.LinUCB(a), ol.LinearBandit(theta=t, noise_sd=s), HORIZON)["regret"][
            ..., -1
        ].item()
        for a, t, s in zip(*settings, strict=True)
    ]
    np.testing.assert_allclose(jax.vmap(regret)(*settings), expected, rtol=1e-4)


class SquaredError(ol.SumMetric):
    def gain(self, step):
        return ((step.policy.bounds(step.state, step.offer).estimate - step.means) ** 2).mean()


@pytest.mark.parametrize(
    ("policy", "name"), [(ol.DiscountedLinUCB(0.9), "discount"), (ol.LinUCB(), "ridge")]
)
@pytest.mark.slow
def test_grad_reaches_the_settings_of_a_game(policy, name):
    with jax.enable_x64():
        game = ol.Game(policy, ol.LinearBandit(2, 3), 20, {"error": SquaredError()})
        loss = jax.jit(lambda game: game.read(scan(game)[0])["error"])
        slopes = jax.grad(loss)(game)
        for where in (lambda x: getattr(x.policy, name), lambda x: x.environment.noise_sd):
            up, down = (loss(eqx.tree_at(where, game, where(game) + h)) for h in (1e-6, -1e-6))
            assert float(where(slopes)) == pytest.approx(float(up - down) / 2e-6, rel=1e-5)
            assert where(slopes) != 0


def test_the_policys_state_can_be_read():
    state, _ = scan(ol.Game(ol.LinUCB(), dataclasses.replace(Gap(), gap=1.0), 9))
    assert (state.round, state.policy.fit.theta.argmax()) == (9, 1)
