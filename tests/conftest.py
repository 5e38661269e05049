import os

import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

# Commands under test, here and in new processes, must not touch the user's cache.
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
jax.config.update("jax_enable_compilation_cache", False)
matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

_compilations = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, seconds, **details: (
        _compilations.append(details) if event.endswith("backend_compile_duration") else None
    )
)


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles something."""
    _compilations.clear()
    return _compilations


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
