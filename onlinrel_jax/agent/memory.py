"""All that an agent remembers between calls, and its form as plain arrays."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from onlinrel_jax.agent.files import Arrays
from onlinrel_jax.core.policy import Offer
from onlinrel_jax.core.state import filled, named_arrays


class Decision(NamedTuple):
    """A choice that awaits its reward. `probability` is None unless the policy knows it."""

    arm: int
    round: int
    probability: float | None


class Open(NamedTuple):
    decision: Decision
    offer: Offer
    note: Any


@dataclasses.dataclass
class Memory:
    state: Any
    earlier: Any  # The state after a quarter of the rounds, for the policy's warnings.
    round: int = 1
    open: dict[int, Open] = dataclasses.field(default_factory=dict)  # By round.
    selected: int | None = None  # The round of the open choice that `select` made.
    selects: int = 0  # In this round.
    rounds_alike: int = 0  # See symptoms.py.

    def flattened(self) -> tuple[dict[str, Any], Arrays]:
        """JSON data and arrays. Open choices among equally many arms are stacked."""
        arrays = named_arrays({"state": self.state, "earlier": self.earlier})
        decisions, stacks = [], defaultdict(list)
        for decision, offer, note in self.open.values():
            decisions.append([count := len(offer.available), *decision])
            for name, array in named_arrays((offer, note)).items():
                stacks[f"open{count}:{name}"].append(array)
        counts = {name: getattr(self, name) for name in _COUNTS}
        return counts | {"open": decisions}, arrays | {k: np.stack(x) for k, x in stacks.items()}

    @classmethod
    def restored(
        cls, facts: dict[str, Any], arrays: Arrays, fresh: Any, like: Callable[[int], Any]
    ) -> "Memory":
        """`like` gives an offer of that many arms, and the shapes of the note on a choice."""
        states = filled({"state": fresh, "earlier": fresh}, arrays)
        memory, rows = (
            cls(**states, **{name: facts[name] for name in _COUNTS}),
            defaultdict[int, int](int),
        )
        for count, *decision in facts["open"]:
            prefix = f"open{count}:"
            own = {
                k.removeprefix(prefix): x[rows[count]]
                for k, x in arrays.items()
                if k.startswith(prefix)
            }
            template = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), like(count))
            memory.open[decision[1]] = Open(Decision(*decision), *filled(template, own))
            rows[count] += 1
        return memory


_COUNTS = ("round", "selected", "selects", "rounds_alike")
