"""Finds the states of the parts that a policy holds, where it does not say itself."""

from collections import defaultdict
from functools import partial
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from onlinrel_jax.core.component import changed
from onlinrel_jax.core.errors import SettingError
from onlinrel_jax.core.overrides import is_overridden
from onlinrel_jax.core.parts import Part, faults_of, name_of, traces_of, warnings_of
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.policy import Chooser, Learner, Policy, Problem
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.engine import keys


class Place(NamedTuple):
    part: int  # Among those that the holder has in its fields.
    structure: Any
    leaves: tuple[int, ...]  # Among those of the holder's state.
    stacked: int = 0

    def state_in(self, whole: Any) -> Any:
        leaves = jax.tree.leaves(whole)
        return self.structure.unflatten(leaves[x] for x in self.leaves)


class Located(Wrapper):
    inner: Any
    places: tuple[Place, ...] = eqx.field(static=True)

    is_unnamed: ClassVar[bool] = True

    def __getattr__(self, name: str) -> Any:
        """A policy that holds this one may read its settings."""
        return getattr(vars(self).get("inner"), name)

    def parts(self) -> list[Part]:
        held = self.inner.held()
        return [*super().parts(), *(Part(held[x.part], x.state_in, x.stacked) for x in self.places)]

    def wrap_learner(self, wrapper: Any) -> Any:
        return self.inner.wrap_learner(wrapper)  # The places would be others.

    def rule(self) -> Chooser | None:
        return self.inner.rule() if isinstance(self.inner, Policy) else None


def has_loose_parts(learner: Learner) -> bool:
    parts = [] if isinstance(learner, Located) else learner.parts()
    return any(not part.state or has_loose_parts(part.learner) for part in parts)


def located(learner: Any, problem: Problem) -> Any:
    """The same learner, in which every holder says where its parts' states are."""
    if not has_loose_parts(learner):
        return learner
    if isinstance(learner, PerArm):
        return located(learner.inner, problem)
    holder = learner.with_held(partial(located, problem=problem))
    if any(has_loose_parts(part.learner) for part in holder.parts()):
        raise SettingError(
            f"{name_of(holder)} builds a policy that holds others, whose faults and warnings would "
            "be lost: keep it in a field, or give it a method parts"
        )
    if all(part.state for part in holder.parts()):
        return holder
    places: list[Place] = []
    jax.eval_shape(lambda problem: places.extend(_places(holder, problem)), problem)
    return Located(holder, tuple(places))


def _places(holder: Learner, problem: Problem) -> list[Place]:
    """Start the holder, and see where the very arrays that its parts give come to lie."""
    given, numbers = defaultdict[int, list](list), iter(range(len(holder.held())))

    def watched(part: Learner) -> Learner:
        def init(*arguments: Any, **keywords: Any) -> Any:
            own.append(thaw(jax.tree.map(jnp.array, freeze(part.init(*arguments, **keywords)))))
            return own[-1]

        own = given[next(numbers)]
        return changed(part, init=init)

    whole, places = holder.with_held(watched).init(problem, keys.trial_key()), []
    positions = defaultdict(list)
    for position, leaf in enumerate(jax.tree.leaves(whole)):
        positions[id(leaf)].append(position)

    def places_of(number: int, state: Any, stacked: int = 0) -> list[Place]:
        leaves, structure = jax.tree.flatten(state)
        each = zip(*(positions[id(x)] for x in leaves), strict=False) if leaves else [()]
        return [Place(number, structure, own, stacked) for own in each]

    for number, part in enumerate(holder.held()):
        like = part.init(problem, keys.trial_key())
        if not (faults_of(part, like) or warnings_of(part) or traces_of(part)):
            continue
        own = [x for state in given[number] for x in places_of(number, state)]
        own = own or [x for stack in _stacks(whole, like) for x in places_of(number, *stack)]
        if given[number] and not own and not is_overridden(holder, "faults"):
            raise SettingError(
                f"{name_of(holder)} changes the state of its {name_of(part)} beyond recognition, "
                "so its faults and warnings would be lost: say where it is, in a method parts"
            )
        places += own
    return places


def _stacks(whole: Any, like: Any) -> list[tuple[Any, int]]:
    """The states within `whole` that have the form of `like`, and their further leading axes."""
    structure: Any = jax.tree.structure(freeze(like))
    shapes = _shapes(like)
    if structure.num_nodes == 1:  # A bare array could be anything.
        return []
    is_alike = lambda node: structure == jax.tree.structure(freeze(node))  # noqa: E731
    found = []
    for node in filter(is_alike, jax.tree.leaves(whole, is_leaf=is_alike)):
        more = len(_shapes(node)[0]) - len(shapes[0]) if shapes else 0
        found += [(node, more)] * (more >= 0 and [x[more:] for x in _shapes(node)] == shapes)
    return found


def _shapes(state: Any) -> list[tuple[int, ...]]:
    return [jnp.shape(x) for x in jax.tree.leaves(freeze(state))]
