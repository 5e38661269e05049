"""The pieces of a study on disk, as pieces/CONTEXT/PIECE.npz.

Both names are hashes. The context is all that determines a run but its policy and its indices.
A file is written whole or not at all, and its checksums reveal later damage.
"""

import contextlib
import time
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from onlinrel_jax.analysis.files import replacing
from onlinrel_jax.engine.collector import Piece
from onlinrel_jax.engine.fingerprint import digest

_ABANDONED_SECONDS = 24 * 3600
_DAMAGE = (zipfile.BadZipFile, EOFError, KeyError, ValueError, OSError, NotImplementedError)


class Store:
    def __init__(self, out: Path) -> None:
        self.out = out

    def write(self, context: str, piece: Piece) -> None:
        index: dict[str, Any] = {
            "policies": piece.policies,
            "instances": piece.instances,
            "seeds": piece.seeds,
        }
        with replacing(self.out / "pieces" / context / f"{digest(index)}.npz") as scratch:
            np.savez(scratch, allow_pickle=False, device=piece.device, **index, **piece.arrays)

    def read(self, context: str, policies: Collection[str]) -> Iterator[Piece]:
        """The sound pieces that hold any of these policies. A damaged one counts as missing."""
        for path in sorted((self.out / "pieces" / context).glob("[!.]*.npz")):
            piece = None
            with contextlib.suppress(*_DAMAGE), path.open("rb") as file:
                stored = np.lib.npyio.NpzFile(file, allow_pickle=False)
                if set(names := stored["policies"].tolist()) & set(policies):
                    arrays = {name: stored[name] for name in stored if name != "policies"}
                    instances, seeds, device = map(arrays.pop, ("instances", "seeds", "device"))
                    piece = Piece(names, instances, seeds, arrays, str(device))
            if piece:
                yield piece

    def tidy(self) -> None:
        """Delete what killed processes half wrote. A recent file may be a living one's."""
        for path in [*self.out.glob(".*.partial.*"), *self.out.glob("pieces/*/.*.partial.*")]:
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
