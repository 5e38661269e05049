"""Plain arms, and trials that are played in NumPy."""

import numpy as np
import xarray as xr

import onlinrel_jax as ol


def coins(*means, **options):
    return ol.LinearBandit(features=np.eye(len(means)), theta=means, noise="bernoulli", **options)


def uniform_noise(*means):
    return ol.LinearBandit(
        features=np.eye(len(means)), theta=means, noise="uniform", noise_sd=3**-0.5
    )


def history(played, paid, probabilities):
    """From arrays [run, round, ...]."""
    runs, rounds, arms = np.shape(probabilities)
    dims = "seed", "round", "of_arm"
    variables = {"arm": (dims[:2], played), "paid": (dims[:2], paid)}
    coords = {"seed": np.arange(runs), "round": np.arange(1, rounds + 1)}
    variables["features"] = ("of_arm", "feature"), np.eye(arms)
    return xr.Dataset(variables | {"probabilities": (dims, probabilities)}, coords, {"arms": arms})


def leaning(means, runs, rounds, batch=1, floor=0.05, clicks=False, seed=0):
    """All but the floors goes to the arm with the highest mean so far."""
    generator, means, arms = np.random.default_rng(seed), np.array(means), len(means)
    plays, sums, rows = np.zeros((runs, arms)), np.zeros((runs, arms)), []
    chances = np.full((runs, arms), 1 / arms)
    for t in range(1, rounds + 1):
        arm = (generator.random((runs, 1)) > chances.cumsum(1)[:, :-1]).sum(1)
        paid = (
            1.0 * (generator.random(runs) < means[arm]) if clicks else generator.normal(means[arm])
        )
        rows.append((arm, paid, chances))
        plays[range(runs), arm] += 1
        sums[range(runs), arm] += paid
        if t % batch == 0:
            scores = np.where(plays > 0, sums / plays.clip(1), np.inf) + 1e-9 * generator.random(
                sums.shape
            )
            chances = floor + (1 - arms * floor) * np.eye(arms)[scores.argmax(1)]
    return history(*(np.stack(x, 1) for x in zip(*rows, strict=True)))


def covers(found, truth):
    """[run, arm]"""
    return ((found["low"] <= truth) & (truth <= found["high"])).values.reshape(
        -1, found.sizes["arm"]
    )


def assert_calibrated(runs, of=None):
    """Arms are played as often as stated, overall and where that is likely."""
    chances = runs["probabilities"].values.reshape(-1, runs.sizes["of_arm"]).astype(float)
    played = runs["arm"].values.reshape(-1, 1) == np.arange(chances.shape[1])
    np.testing.assert_allclose(chances.sum(1), 1, atol=1e-5, err_msg=of)
    assert (chances[played] > 0).all(), of
    for weight in (1, chances, chances < 0.2, chances < 0.015):
        excess = (weight * (played - chances)).sum(0)
        variance = (weight**2 * chances * (1 - chances)).sum(0)
        assert (abs(excess) <= 4.5 * abs(variance) ** 0.5 + 0.1).all(), of
