import zlib

import jax
import numpy as np
import pytest


@pytest.fixture
def rng(request):
    """Seeded by the test's name. All of JAX's dtypes are there while it is used."""
    with jax.enable_x64(True):
        yield np.random.default_rng(zlib.crc32(request.node.name.split("@")[0].encode()))
