import os

import jax
import pytest

from onlinrel_jax.backend.disk_cache import _prune, kept
from tests.helpers import run_python


def test_the_oldest_entries_of_a_full_cache_go(tmp_path):
    for age, name in enumerate(["new-cache", "middle-cache", "old-cache", "notes.txt"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (100 - age, 100 - age))
    _prune(tmp_path, 25)
    assert {x.name for x in tmp_path.iterdir()} == {"new-cache", "middle-cache", "notes.txt"}


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: x[:5], lambda x: x.upper()])
def test_a_damaged_entry_is_made_again(damage, tmp_path):
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        assert kept("code", lambda: b"first") == kept("code", lambda: b"unused") == b"first"
        (entry,) = tmp_path.iterdir()
        entry.write_bytes(damage(entry.read_bytes()))
        assert kept("code", lambda: b"again") == kept("code", lambda: b"unused") == b"again"
    finally:
        jax.config.update("jax_compilation_cache_dir", before)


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
