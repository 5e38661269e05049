"""Whole random programs, whose loops and branches overwrite, swap and share their arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from onlinrel_jax.backend.native import compiled
from onlinrel_jax.backend.native.machine import this_processor
from tests.backend.native.comparing import check, numbers

SHAPES = (), (3,), (7,), (3, 7), (7, 7)


def random_program(seed, pool, length, depth):
    """The pool of integer arrays after some more steps. Integers leave no room for rounding."""
    rng, pool = np.random.default_rng(seed), list(pool)

    def pick(shape=None):
        shape = SHAPES[rng.integers(len(SHAPES))] if shape is None else shape
        own = [x for x in pool if x.shape == shape]
        return own[-1 - min(rng.geometric(0.5) - 1, len(own) - 1)]

    def inner(like):
        """A function that gives arrays of those shapes, and may read all that is around it."""
        own_seed, steps = rng.integers(2**32), rng.integers(0, 6)

        def function(*given):
            after = random_program(own_seed, [*pool, *given], steps, depth - 1)
            choices = np.random.default_rng(own_seed)
            alike = [[y for y in after if y.shape == x.shape] for x in like]
            return [own[-1 - choices.integers(min(3, len(own)))] for own in alike]

        return function

    def branch():
        given = [pick() for _ in range(3)]
        branches = [inner(given) for _ in range(rng.integers(1, 3))] + [lambda *same: list(same)]
        return lax.switch(pick(()) % len(branches), branches, *given)

    def loop():
        first, limit = [pick() for _ in range(3)], pick(()) % 4
        step = inner(first)
        turn = lambda x: (x[0] + 1, step(x[0], *x[1]))  # noqa: E731
        return lax.while_loop(lambda x: x[0] < limit, turn, (np.int32(0), first))[1]

    def scan():
        first = [pick(), pick()]
        step = inner([*first, pick((7,)), pick((7,)), pick(())])

        def turn(carry, rows):
            results = step(*carry, *rows)
            return results[:2], results[2:]

        scanned = pick((3, 7)), pick((3, 7)) + 1, pick((3,)) + 1
        last, rows = lax.scan(turn, first, scanned, reverse=bool(rng.integers(2)))
        return [*last, *rows]

    def mapped():
        rows, limits = pick((3, 7)), pick((3,))
        step, other = inner([rows[0]]), inner([rows[0]])

        def of_row(row, limit):
            turn = lambda x: (x[0] + 1, *step(*x))  # noqa: E731
            _, row = lax.while_loop(lambda x: x[0] < limit % 3, turn, (np.int32(0), row))
            return lax.cond(limit > 0, other, lambda same: [same], row)

        return jax.vmap(of_row)(rows, limits)

    steps = [
        lambda: [(x := pick()) * 3 + pick(x.shape)],
        lambda: [jnp.where((x := pick()) > pick(()), x, pick(x.shape))],
        lambda: [(x := pick()) + (y := pick(x.shape)), x ^ y],
        lambda: [pick((3, 7)) @ pick((7, 7)), pick((7, 7)) @ pick((7,))],
        lambda: [pick((3,))[:, None] * pick((7,)) + pick((3, 7))],
        lambda: [pick((3, 7)).sum(1), pick().max()],
        lambda: [pick((7, 7)).T],
        lambda: [(x := pick((7, 7))) - x.T],
        lambda: [pick((7,))[::-1], pick((7, 7))[2:5]],
        lambda: [pick((3, 7)).reshape(7, 3).T],
        lambda: [pick((7, 7))[pick(()) % 7], pick((7,))[pick((3,)) % 7]],
        lambda: [pick((7, 7)).at[pick(()) % 7].set(pick((7,)))],
        lambda: [(x := pick((7, 7))).at[:, pick(()) % 7].set(x[1])],
        lambda: [pick((7,)).at[pick((3,)) % 7].add(pick((3,)))],
        lambda: [jnp.concatenate([pick((3,)), pick(())[None], pick((3,))])],
        *[branch, branch, loop, loop, scan, mapped] * (depth > 0),
    ]
    for _ in range(length):
        pool += [x.astype("int32") for x in steps[rng.integers(len(steps))]()]
    return pool


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program(rng, seed):
    shared, own = ([numbers(rng, "int32", shape) for shape in SHAPES] for _ in range(2))

    def function(*given):
        order = np.random.default_rng(seed).permutation(len(given))
        return random_program(seed, [given[x] for x in order], 12, 2)[-8:]

    check(function, *own, shared=[x[0] for x in shared], lanes=(4, 8, 16)[seed % 3])


def test_a_lane_outside_a_branch_does_not_loop_in_it(rng):
    def function(x):
        count_down = lambda: lax.while_loop(lambda y: y != 0, lambda y: y - 1, x) + 1  # noqa: E731
        return lax.cond(x >= 0, count_down, lambda: x)

    check(function, numbers(rng, "int64"))


def test_a_long_chain_of_operations(rng):
    def function(x):
        for number in range(700):
            x = x * 3 + number
        return x

    check(function, numbers(rng, "int32", (9,)))


@pytest.mark.parametrize("cache_bytes", [1, 1700])
def test_vectors_that_take_turns_in_memory(rng, cache_bytes, monkeypatch):
    monkeypatch.setattr(compiled, "_CACHE_BYTES", cache_bytes)
    given = numbers(rng, "int32", (9,)), numbers(rng, "bool", (9,))
    check(lambda x, flags: (jnp.where(flags, x, x[::-1]), flags ^ (x > 0)), *given, lanes=4)


@pytest.mark.skipif("+avx2" not in this_processor().features, reason="it needs AVX2")
@pytest.mark.parametrize("features", ["+avx2,+fma", "+sse2"])
def test_a_processor_with_narrower_vectors(rng, features):
    def function(*given):
        return [jnp.log(abs(x) + 1.0) for x in random_program(0, given, 12, 2)[-8:]]

    narrow = this_processor()._replace(name="x86-64", features=features)
    check(function, *(numbers(rng, "int32", x) for x in SHAPES), roundings=4, processor=narrow)
