"""Counts what a round costs an H100, from the compiled program. It needs no GPU.

pip install -e ".[gpu-compile]"
python experiments/benchmarks/gpu_program.py [--json] [--block ROUNDS] [POLICY ...]

A POLICY is a built-in's name, or Figure2 for the paper's three together. These are counts, and
not timings. Of a branch, the cheaper side counts, as in the steady state.
"""

import argparse
import json
import math
import os
import re
from collections import Counter

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import pandas as pd
from gpu_problems import loop_and_shapes, parser_of_policies
from jax.experimental import topologies

from onlinrel_jax.backend.xla import Xla
from onlinrel_jax.core.precision import precision

TILE = 4096
H100 = """gpu_device_info { threads_per_block_limit: 1024 threads_per_warp: 32
shared_memory_per_block: 49152 shared_memory_per_core: 233472 threads_per_core_limit: 2048
core_count: 132 fpus_per_core: 128 block_dim_limit_x: 2147483647 block_dim_limit_y: 65535
block_dim_limit_z: 65535 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
clock_rate_ghz: 1.98 device_memory_size: 85000000000 shared_memory_per_block_optin: 232448
cuda_compute_capability { major: 9 minor: 0 } registers_per_core_limit: 65536
registers_per_block_limit: 65536 } platform_name: "CUDA" dnn_version_info { major: 9 minor: 7 }
runtime_version { major: 12 minor: 9 } device_description_str: "NVIDIA H100 80GB HBM3" """
# The kernels are only counted, so their machine code need not be tuned.
OPTIONS = {
    "xla_gpu_autotune_level": "0",
    "xla_backend_optimization_level": 0,
    "xla_gpu_disable_gpuasm_optimizations": True,
}

INSTRUCTION = re.compile(r"\s*(ROOT )?%(\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(?:,|$)(.*)")
NO_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"}


def compiled_text(name: str, given: argparse.Namespace) -> str:
    """The optimised program that `simulate` would run."""
    card = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    place = jax.sharding.make_single_device_sharding(card.devices[0])
    backend = Xla(TILE, on_cpu=False, block=given.block)
    with precision(given.dtype):
        loop, own = loop_and_shapes(name, backend, given)
        shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), own)
        return backend.looped(loop).lower(*shapes).compile(OPTIONS).as_text()


def size(shape: str) -> int:
    arrays = re.findall(r"(pred|[a-z]+(\d+))\[([\d,]*)\]", shape)
    return sum(
        int(bits or 8) // 8 * math.prod(map(int, filter(None, dims.split(","))))
        for _, bits, dims in arrays
    )


class Module:
    """The text of a program, as computations of (root, name, shape, operation, operands, rest)."""

    def __init__(self, text: str) -> None:
        self.computations, self.shapes = {}, {}
        for entry, name, body in re.findall(r"^(ENTRY )?%(\S+) .*?\{\n(.*?)^\}", text, re.M | re.S):
            rows = [match.groups() for x in body.splitlines() if (match := INSTRUCTION.match(x))]
            self.computations["ENTRY" if entry else name] = rows
            self.shapes |= {row[1]: row[2] for row in rows}

    def of_a_block(self) -> Counter[str]:
        (loop,) = (
            rest for *_, operation, _, rest in self.computations["ENTRY"] if operation == "while"
        )
        return self.of_a_turn(loop)

    def of_a_turn(self, loop: str) -> Counter[str]:
        condition, body = (
            re.search(rf"{part}=%([\w.-]+)", loop)[1] for part in ("condition", "body")
        )
        is_known = "known_trip_count" in loop
        return self.cost(body) + (
            Counter() if is_known else self.cost(condition) + Counter(host_reads=1)
        )

    def cost(self, computation: str) -> Counter[str]:
        total: Counter[str] = Counter()
        for _, _, shape, operation, operands, rest in self.computations[computation]:
            if operation == "while":
                known = re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)
                turns = int(known[1]) if known else 1
                total.update({name: turns * x for name, x in self.of_a_turn(rest).items()})
                total["host_reads"] += not known  # Once more, to learn that it has ended.
            elif operation in ("conditional", "call"):
                branches = (
                    self.cost(x) for x in re.findall(r"%([\w.-]+)", rest.split("metadata")[0])
                )
                total += min(branches, key=lambda x: x["kernels"])
                total["host_reads"] += operation == "conditional"
            elif operation not in NO_KERNEL:
                total.update(kernels=1, bytes=self.traffic(shape, operands, rest))
        return total

    def traffic(self, shape: str, operands: str, rest: str) -> int:
        """What a kernel reads and writes. Of an array that it only slices, just the slice."""
        whole = size(shape) + sum(size(self.shapes[x]) for x in re.findall(r"%([\w.-]+)", operands))
        if not (fused := re.search(r"calls=%([\w.-]+)", rest)):
            return whole
        rows = self.computations[fused[1]]
        for parameter in (row[1] for row in rows if row[3] == "parameter"):
            readers = self.readers(rows, parameter)
            kinds, own = {row[3] for row, _ in readers}, size(self.shapes[parameter])
            if kinds == {"dynamic-slice"}:
                whole -= own - min(own, sum(size(row[2]) for row, _ in readers))
            elif kinds == {"dynamic-update-slice"} and readers[0][1] == 0:  # In place.
                update = re.findall(r"%([\w.-]+)", readers[0][0][4])[1]
                whole -= 2 * own - size(self.shapes[update])
        return whole

    def readers(self, rows: list[tuple], name: str) -> list[tuple[tuple, int]]:
        """The instructions that read a value, through bitcasts, and as which operand."""
        found = []
        for row in rows:
            if name in (operands := re.findall(r"%([\w.-]+)", row[4])):
                is_view = row[3] == "bitcast"
                found += self.readers(rows, row[1]) if is_view else [(row, operands.index(name))]
        return found


def counts(name: str, given: argparse.Namespace) -> dict:
    text, block = compiled_text(name, given), given.block
    cost = Module(text).of_a_block()
    each = {"kernels": block, "host_reads": block, "bytes": block * TILE}
    found = {what: round(cost[what] / share, 3) for what, share in each.items()}
    calls = re.findall(r'custom_call_target="(.*?)"| (infeed|outfeed|send|recv)\(', text)
    return found | {"calls": sorted(set(map("".join, calls)))}  # Of all that is not XLA's own.


def main() -> None:
    parser = parser_of_policies(__doc__)
    parser.add_argument("--block", type=int, default=25, help="simulate's is 25 at T = 5,000")
    given = parser.parse_args()
    table = {name: counts(name, given) for name in given.policies}
    print(json.dumps(table) if given.json else pd.DataFrame(table).T.to_string())


if __name__ == "__main__":
    main()
