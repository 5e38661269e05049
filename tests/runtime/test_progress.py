"""The bar, by a clock that moves only when the test moves it."""

import types

import pytest

import onlinrel_jax as ol
from onlinrel_jax.runtime import progress
from onlinrel_jax.runtime.tiles import Job


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_there_is_no_estimate_until_some_play_has_been_measured(clock):
    with progress.ProgressBar(60_011, True) as bar:
        for rounds, seconds in [(1, 30), (10, 0.01)]:
            clock.now += seconds
            bar.advance(rounds)
            assert "<?, ? rounds/s" in str(bar)
        clock.now += 0.99
        bar.advance(990)
        assert "<00:59, 1.00k rounds/s" in str(bar)


def test_a_compilation_midway_leaves_the_estimate_as_it_was(clock, monkeypatch, tmp_path):
    advance, compile_job, rates = progress.ProgressBar.advance, Job.compile, []

    def at_a_round_a_second(bar, rounds):
        clock.now += rounds
        advance(bar, rounds)
        rates.append(bar.format_dict["rate"])

    def in_an_hour(*arguments):
        clock.now += 3600
        compile_job(*arguments)

    monkeypatch.setattr(progress.ProgressBar, "advance", at_a_round_a_second)
    monkeypatch.setattr(Job, "compile", in_an_hour)
    monkeypatch.setattr("onlinrel_jax.study.study.report", lambda *arguments: None)
    settings = {"horizon": 20, "policies": {"Uniform": {}}, "sweep": {"root_seed": [0, 1]}}
    ol.Study(settings).run(tmp_path)
    assert clock.now == 2 * (3600 + 20)
    assert len(rates) > 2
    assert rates == pytest.approx([0] + [1] * (len(rates) - 1), rel=1e-12)
