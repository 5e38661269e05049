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
from onlinrel_jax.core.parts import Part, faults_of, name_of, traces_of, unstacked, warnings_of
from onlinrel_jax.core.per_arm import PerArm
from onlinrel_jax.core.policy import Chooser, Learner, Policy, Problem
from onlinrel_jax.core.state import freeze, thaw
from onlinrel_jax.core.wrapper import Wrapper
from onlinrel_jax.engine import keys


class Place(NamedTuple):
    part: int  # Among the holder's `parts`.
    structure: Any
    leaves: tuple[int, ...]  # Among those of the holder's state.
    stacked: int = 0
    member: tuple[int, ...] = ()  # Its index, if the holder has a stack of such parts.
    sees_offers: bool = True  # Not if it was started on a problem of other sizes.

    def of(self, part: Part) -> Part:
        def state(whole: Any) -> Any:
            leaves = jax.tree.leaves(whole)
            own = (leaves[x][self.member] if self.member else leaves[x] for x in self.leaves)
            return self.structure.unflatten(own)

        return Part(part.learner, state, self.stacked, part.shown if self.sees_offers else None)


class Located(Wrapper):
    inner: Any
    places: tuple[Place, ...] = eqx.field(static=True)

    is_unnamed: ClassVar[bool] = True

    def __getattr__(self, name: str) -> Any:
        """A policy that holds this one may read its settings."""
        return getattr(vars(self).get("inner"), name)

    def parts(self) -> list[Part]:
        loose = self.inner.parts()
        return [Part(self.inner), *(place.of(loose[place.part]) for place in self.places)]

    def wrap_learner(self, wrapper: Any) -> Any:
        return self.inner.wrap_learner(wrapper)  # The places would be others.

    def rule(self) -> Chooser | None:
        return self.inner.rule() if isinstance(self.inner, Policy) else None


def has_loose_parts(learner: Learner) -> bool:
    parts = [] if isinstance(learner, Located) else learner.parts()
    return any(not part.state or has_loose_parts(part.learner) for part in parts)


def located(learner: Any, problem: Problem) -> Any:
    """The same learner, in which every holder says where its parts' states are."""
    if len(unstacked(learner)) > 1 or not has_loose_parts(learner):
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
    given, spies = defaultdict[int, list](list), list[Learner]()

    def spy_on(part: Learner) -> Learner:
        def init(told: Problem, *more: Any, **named: Any) -> Any:
            state = thaw(jax.tree.map(jnp.array, freeze(part.init(told, *more, **named))))
            given[id(spy)].append((state, (told.arms, told.dim) == (problem.arms, problem.dim)))
            return state

        spies.append(spy := changed(part, init=init))
        return spy

    watched = holder.with_held(spy_on)
    whole, positions = watched.init(problem, keys.trial_key()), defaultdict(list)
    for position, leaf in enumerate(jax.tree.leaves(whole)):
        positions[id(leaf)].append(position)

    def places_of(number: int, state: Any, **more: Any) -> list[Place]:
        leaves, structure = jax.tree.flatten(state)
        each = zip(*(positions[id(x)] for x in leaves), strict=False) if leaves else [()]
        return [Place(number, structure, own, **more) for own in each]

    stacks = [own for own in map(unstacked, spies) if len(own) > 1]
    indices, places = (index for own in stacks for index in range(len(own))), []
    for number, part in enumerate(x.learner for x in watched.parts()):
        starts = list(given[id(part)])
        is_member = bool(stacks) and not any(part is x for x in spies)
        index = (next(indices),) if is_member else ()
        like, fits = starts[0] if starts else (part.init(problem, keys.trial_key()), True)
        if not (faults_of(part, like) or warnings_of(part) or traces_of(part)):
            continue
        own = [x for state, _ in starts for x in places_of(number, state, sees_offers=fits)]
        for state, axes in () if own else _stacks(whole, like):
            more = {"stacked": axes - len(index), "member": index, "sees_offers": fits}
            own += places_of(number, state, **more) if axes >= len(index) else []
        if not (own or starts) and isinstance(holder, Wrapper):
            own = places_of(number, whole)[:1]
        if starts and not own and not is_overridden(holder, "faults"):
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
