"""Decides which policies are compiled together.

One program draws each round once for all its policies, and compiles faster than several would.
Separate programs draw the same rounds again, but a change to one leaves the others compiled. So a
brief job keeps users' code apart, and reuses whatever programs earlier jobs have left.
"""

from collections import Counter, deque
from collections.abc import Hashable, Sequence

from onlinrel_jax.runtime.plan import seconds_a_round
from onlinrel_jax.vetting.stages import Stages, World, code_of, names

_BRIEF_SECONDS = 1.5  # Drawing for this long again is no worse than a compilation.

# For each recent program: its world, and how many policies it has of each kind.
_recent: deque[tuple[Hashable, Counter[Hashable]]] = deque(maxlen=16)


def in_programs(
    policies: Sequence[Stages], shared: World, rounds: int, tile: int
) -> list[list[int]]:
    """The places of each program's policies, for a job of that many rounds in all."""
    world = names(shared), tile
    kinds: list[Hashable] = [(x.play.name, x.read.name) for x in policies]
    left = list(range(len(policies)))
    programs: list[list[int]] = []

    def set_apart(wanted: Counter[Hashable]) -> None:
        programs.append([])
        for kind in wanted.elements():
            programs[-1].append(row := next(row for row in left if kinds[row] == kind))
            left.remove(row)

    if rounds * seconds_a_round(shared, 0) < _BRIEF_SECONDS:
        for kind, count in Counter(kinds[x] for x in left if code_of(policies[x])).items():
            set_apart(Counter({kind: count}))
        known = [members for own, members in _recent if own == world]
        for members in sorted(known, key=Counter.total, reverse=True):
            rest = Counter(kinds[row] for row in left)
            # The rest needs a compilation anyway, unless it is known. A few would not save much.
            if members <= rest and (rest - members in known or 2 * members.total() >= rest.total()):
                set_apart(members)
    if left:
        set_apart(Counter(kinds[row] for row in left))
    for rows in programs:
        if (entry := (world, Counter(kinds[row] for row in rows))) not in _recent:
            _recent.append(entry)
    return programs
