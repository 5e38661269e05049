"""The pieces of a study on disk, as pieces/CONTEXT/RUNS-CHECKSUM.npz.

All three are hashes. The context is all that determines a run but its policy and its indices.
A file is written whole or not at all, and is not parsed unless its checksum shows it unchanged.
"""

import contextlib
import hashlib
import io
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from onlinrel_jax.analysis.files import replacing
from onlinrel_jax.runtime.collector import Piece
from onlinrel_jax.vetting.fingerprint import digest

_ABANDONED_SECONDS = 24 * 3600
_ARRAY = "array:"  # Before each one's name, since a user's trace may be called "seeds".


class Store:
    def __init__(self, out: Path) -> None:
        self.out = out

    def write(self, context: str, piece: Piece) -> None:
        index: dict[str, Any] = {
            "policies": piece.policies,
            "instances": piece.instances,
            "seeds": piece.seeds,
        }
        arrays: dict[str, Any] = {_ARRAY + name: x for name, x in piece.arrays.items()}
        np.savez(content := io.BytesIO(), device=piece.device, **index, **arrays)
        name = f"{digest(index)}-{_checksum(content.getbuffer())}.npz"
        with replacing(self.out / "pieces" / context / name) as scratch:
            scratch.write_bytes(content.getbuffer())

    def read(self, context: str, policies: Collection[str]) -> Iterator[Piece]:
        """The sound pieces that hold any of these policies. A damaged one counts as missing."""
        for path in sorted((self.out / "pieces" / context).glob("[!.]*.npz")):
            try:
                content = path.read_bytes()
            except OSError:
                continue
            if not path.stem.endswith(_checksum(content)):
                continue
            stored = np.load(io.BytesIO(content), allow_pickle=False)
            if set(own := stored["policies"].tolist()) & set(policies):
                arrays = {x.removeprefix(_ARRAY): stored[x] for x in stored if x.startswith(_ARRAY)}
                yield Piece(
                    own, stored["instances"], stored["seeds"], arrays, str(stored["device"])
                )

    def tidy(self) -> None:
        """Delete what killed processes half wrote. A recent file may be a living one's."""
        for path in [*self.out.glob(".*.partial.*"), *self.out.glob("pieces/*/.*.partial.*")]:
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()


def _checksum(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
