import gc

import jax
import pytest
from jax.extend.core import Jaxpr

import onlinrel_jax as ol
from onlinrel_jax.backend import compiling
from onlinrel_jax.backend.native.machine import Loaded
from tests.helpers import Always, Gap, simulate


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["native", "xla"])
def test_old_programs_are_freed_and_the_latest_is_kept(monkeypatch, compilations, backend):
    monkeypatch.setattr(compiling, "_MOST_SIZE", 0)

    def programs_after(shapes):
        for arms in shapes:
            simulate(Always(), ol.LinearBandit(1, arms), 2, backend=backend)
            simulate(Always(), Gap(), 2, backend=backend)
        gc.collect()
        loaded = sum(type(x) is Loaded for x in gc.get_objects())
        return loaded + len(jax.devices()[0].client.live_executables())

    assert programs_after([2, 3]) >= programs_after([4, 5, 6, 7])
    compilations.clear()
    simulate(Always(), Gap(), 2, backend=backend)
    assert not compilations


@pytest.mark.slow
def test_traces_are_dropped_now_and_then(monkeypatch):
    def jaxprs():
        gc.collect()
        return sum(type(x) is Jaxpr for x in gc.get_objects())

    for _ in range(10):
        simulate(Always(), Gap(), 2)
    before = jaxprs()
    monkeypatch.setattr(compiling, "_TRACES_AN_ERA", compiling._traces + 0.25)
    assert simulate(Always(), Gap(), 2)["regret"][..., -1].item() > 0
    assert jaxprs() < before
