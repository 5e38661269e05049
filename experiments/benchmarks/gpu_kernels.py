"""What the native loop's kernel asks of an H100, as NVIDIA's assembler reports it. It needs no GPU.

pip install -e ".[gpu-compile]"
python experiments/benchmarks/gpu_kernels.py [--json] [--dtype D] [--shape D K] [POLICY ...]

A POLICY is a built-in's name, or Figure2 for the paper's three together.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import pandas as pd
from cuda.pathfinder import find_nvidia_binary_utility
from gpu_problems import loop_and_shapes, parser_of_policies

from onlinrel_jax.backend.native.backend import advance
from onlinrel_jax.backend.native.gpu import NativeOnGpu
from onlinrel_jax.backend.native.ptx import as_ptx, kernel_text
from onlinrel_jax.backend.native.registry import Unsupported
from onlinrel_jax.core.precision import precision

FIGURES = {
    "registers": r"Used (\d+) registers",
    "frame_bytes": r"(\d+) bytes stack frame",
    "spilled_bytes": r"(\d+) bytes spill stores",
}


def figures(name: str, given: argparse.Namespace) -> dict:
    began = time.process_time()
    with precision(given.dtype):
        loop, (settings, *own, played, stops) = loop_and_shapes(name, NativeOnGpu(1), given)
        own = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), own)
        program = jax.make_jaxpr(partial(advance, loop))(shared := (settings, played, stops), *own)
        try:
            ptx = as_ptx(kernel_text(program, len(jax.tree.leaves(shared)))[0])
        except Unsupported as cause:
            return {"refused": str(cause)}
    seconds = round(time.process_time() - began, 1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "loop.ptx").write_bytes(ptx)
        command = [find_nvidia_binary_utility("ptxas"), "-v", "-arch=sm_90", "loop.ptx"]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not said.returncode, said.stderr
    found = {what: int(re.search(pattern, said.stderr)[1]) for what, pattern in FIGURES.items()}
    return found | {"seconds_to_ptx": seconds}


def main() -> None:
    given = parser_of_policies(__doc__).parse_args()
    table = {name: figures(name, given) for name in given.policies}
    print(json.dumps(table) if given.json else pd.DataFrame(table).T.to_string())


if __name__ == "__main__":
    main()
