import os

import pytest

from onlinrel_jax.backend.disk_cache import _prune
from tests.helpers import run_python


def test_the_oldest_entries_of_a_full_cache_go(tmp_path):
    for age, name in enumerate(["new-cache", "middle-cache", "old-cache", "notes.txt"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (100 - age, 100 - age))
    _prune(tmp_path, 25)
    assert {x.name for x in tmp_path.iterdir()} == {"new-cache", "middle-cache", "notes.txt"}


@pytest.mark.slow
@pytest.mark.parametrize("is_users", [False, True])
def test_only_our_own_folder_is_held_to_its_limit(is_users, tmp_path):
    folder = tmp_path / ("mine" if is_users else "onlinrel-jax")
    folder.mkdir()
    (folder / "old-cache").write_bytes(bytes(10))
    environment = {k: x for k, x in os.environ.items() if "COMPILATION_CACHE" not in k}
    environment |= {"JAX_COMPILATION_CACHE_DIR": str(folder)} if is_users else {}
    script = """import jax, platformdirs, onlinrel_jax as ol
platformdirs.user_cache_dir = lambda name: name
ol.cache_compilations(most_bytes=5)
jax.jit(lambda x: x + 1)(1)"""
    assert "Warning" not in run_python("-c", script, cwd=tmp_path, env=environment).stderr
    assert len(list(folder.glob("*-cache"))) == (2 if is_users else 0)
