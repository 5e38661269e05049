import os
import tempfile

import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

import onlinrel_jax as ol
from onlinrel_jax.backend import compiling

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

_compilations = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **details: (
        _compilations.append(details) if event.endswith("backend_compile_duration") else None
    )
)


def pytest_configure(config):
    """Workers and new processes inherit one cache of compilations, which is not the user's."""
    if hasattr(config, "workerinput"):
        return
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    options = {"compilation_cache_dir": cache.name, "persistent_cache_min_compile_time_secs": 0}
    for name, value in options.items():
        os.environ[f"JAX_{name.upper()}"] = str(value)
        jax.config.update(f"jax_{name}", value)


@pytest.fixture
def compilations(monkeypatch):
    """A list that gains an entry whenever a program is compiled, or loaded from the cache."""
    # Now and then all programs are forgotten, at a moment that the earlier tests would decide.
    monkeypatch.setattr(compiling, "_TRACES_AN_ERA", 10**9)
    _compilations.clear()
    return _compilations


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
    ol.set_styles()
