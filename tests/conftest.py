import gc
import os
import time

import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

import onlinrel_jax as ol
from onlinrel_jax.backend import compiling
from onlinrel_jax.backend.native import backend as native

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

_compilations = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **details: (
        _compilations.append(details) if event.endswith("backend_compile_duration") else None
    )
)


def _counted(compiled):
    def counted(self, *arguments):
        name = getattr(self._function, "func", self._function).__name__.lstrip("_")
        _compilations.append({"fun_name": name})
        return compiled(self, *arguments)

    return counted


native.Function._compiled = _counted(native.Function._compiled)


def pytest_addoption(parser):
    parser.addoption(
        "--deadline", type=float, help="skip the tests that have not begun by this Unix time"
    )


def pytest_runtest_setup(item):
    if time.time() > (item.config.getoption("deadline") or float("inf")):
        pytest.skip("the deadline has passed")


def pytest_configure(config):
    """Workers, new processes and later runs share compilations. --cache-clear removes them."""
    if hasattr(config, "workerinput"):
        return
    cache = str(config.cache.mkdir("compilations"))
    options = {"compilation_cache_dir": cache, "persistent_cache_min_compile_time_secs": 0}
    for name, value in options.items():
        os.environ[f"JAX_{name.upper()}"] = str(value)
        jax.config.update(f"jax_{name}", value)


def pytest_collection_finish():
    gc.freeze()  # The collector need never look at the libraries and the tests again.
    gc.set_threshold(100_000)  # Tracing makes many objects, and few cycles.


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
