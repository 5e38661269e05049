"""The parts that a policy holds, and the one place where what they report is gathered."""

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from onlinrel_jax.core.needs import Need
from onlinrel_jax.core.overrides import is_overridden, keeps_to_features, still_holds
from onlinrel_jax.core.state import freeze, thaw

Faults = dict[str, Bool[Array, ""]]


@dataclasses.dataclass(frozen=True)
class Part:
    """A learner or a policy that another holds. See `Learner.parts`.

    Attributes:
        learner: the part.
        state: a function from the holder's state to the part's. None if that is still to be found.
        stacked: how many leading axes that has, if the holder keeps many copies of the part.
        shown: a function from the holder's state and offer to the offer that the part sees.
            None if that is unknown, and then the part's warnings and traces are not asked for.
    """

    learner: Any
    state: Callable[[Any], Any] | None = lambda state: state
    stacked: int = 0
    shown: Any = lambda state, offer: offer

    def ask(self, question: Callable[..., Any], *states: Any, offer: Any = None) -> Any:
        """The flags of `question(*the part's states, its offer)`, raised if any copy's are."""
        shown, own = offer and self.shown(states[-1], offer), freeze(self.own(*states))
        answer = lambda own: question(*thaw(own), shown)  # noqa: E731
        for _ in range(self.stacked if jax.tree.leaves(own) else 0):
            answer = jax.vmap(answer)
        return jax.tree.map(lambda x: jnp.any(x) if jnp.ndim(x) else x, answer(own))

    def at_choice(self, trace: Callable[..., Any], state: Any, offer: Any, choice: Any) -> Any:
        """A trace of the part, or an array of those of its copies."""
        answer = lambda own: trace(thaw(own), self.shown(state, offer), choice)  # noqa: E731
        for _ in range(self.stacked):
            answer = jax.vmap(answer)
        return answer(freeze(*self.own(state)))

    def own(self, *states: Any) -> list[Any]:
        assert self.state
        return [self.state(state) for state in states]


def family(learner: Any) -> Iterator[Any]:
    """The learner, its parts, and theirs."""
    yield learner
    for part in learner.parts():
        yield from family(part.learner)


def unstacked(learner: Any) -> list[Any]:
    """The members of a stack made by `vmap`; or else the learner itself."""
    sizes = {jnp.shape(x)[:1] for x in jax.tree.leaves(learner)}
    if len(sizes) != 1 or () in sizes or not _is_stack(learner):
        return [learner]
    members = (jax.tree.map(itemgetter(index), learner) for index in range(*sizes.pop()))
    return [x for member in members for x in unstacked(member)]


def name_of(learner: Any) -> str:
    """That which the user knows it by."""
    return name_of(learner.parts()[0].learner) if learner.is_unnamed else type(learner).__name__


# Each `..._of` gives a learner's own and those of its parts, whether or not it passes them on.


def needs_of(learner: Any) -> set[Need]:
    return needs_in(learner).union(_own(learner, "problem_needs"))


def faults_of(learner: Any, state: Any) -> Faults:
    return joined(_own(learner, "faults", state), faults_in(learner, state))


def warnings_of(learner: Any) -> dict[str, Callable[..., Any]]:
    return warnings_in(learner) | _own(learner, "warnings")


def traces_of(learner: Any) -> dict[str, Callable[..., Any]]:
    return traces_in(learner) | _own(learner, "traces")


def needs_in(holder: Any) -> set[Need]:
    return set().union(*(needs_of(part.learner) for part in holder.parts()))


def faults_in(holder: Any, state: Any) -> Faults:
    def of_part(part: Part) -> Faults:
        return part.ask(lambda own, _: faults_of(part.learner, own), state)

    return joined(*map(of_part, _found(holder)))


def warnings_in(holder: Any) -> dict[str, Callable[..., Any]]:
    def in_any(cases: list[Any], earlier: Any, last: Any, offer: Any) -> Array:
        return jnp.array([part.ask(x, earlier, last, offer=offer) for part, x in cases]).any()

    cases = defaultdict(list)
    for part in _with_offers(holder):
        for message, symptom in warnings_of(part.learner).items():
            cases[message].append((part, symptom))
    return {message: partial(in_any, own) for message, own in cases.items()}


def traces_in(holder: Any) -> dict[str, Callable[..., Any]]:
    """Where several parts have a trace of one name, the later are "name_2", "name_3" and so on."""
    firsts = {id(part.learner): part for part in reversed(_with_offers(holder))}
    cases = defaultdict(list)
    for part in reversed(firsts.values()):
        for name, trace in traces_of(part.learner).items():
            cases[name].append(partial(part.at_choice, trace))
    return {
        name + f"_{number}" * (number > 1): trace
        for name, own in cases.items()
        for number, trace in enumerate(own, start=1)
    }


def ready_for(features: Array | None, learner: Any, state: Any) -> Any:
    """`learner.on_fixed_arms`, unless a subclass might show it other features than these."""
    is_safe = keeps_to_features(learner) or still_holds(learner, "on_fixed_arms")
    return learner.on_fixed_arms(state, features) if is_safe else state


def joined(*faults: Faults) -> Faults:
    """In their order, which JAX would not keep in a plain dict. The first that applies is shown."""
    flags: Faults = OrderedDict()
    for message, flag in (entry for own in faults for entry in own.items()):
        flags[message] = flags[message] | flag if message in flags else flag
    return flags


def _is_stack(learner: Any) -> bool:
    """Whether its numbers are arrays, or those of a part of which it keeps just one state."""
    numbers = [x.name for x in dataclasses.fields(learner) if x.type in (float, "float")]
    numbers = [name for name in numbers if name not in learner.matrix_settings]
    if numbers:
        return any(jnp.ndim(getattr(learner, name)) for name in numbers)
    for shape in (jnp.shape(getattr(learner, name)) for name in learner.matrix_settings):
        return shape not in ((), shape[:1] * 2)
    return any(_is_stack(part.learner) for part in _found(learner) if not part.stacked)


def _own(learner: Any, method: str, *arguments: Any) -> Any:
    """By default the method gives just those of the parts."""
    return getattr(learner, method)(*arguments) if is_overridden(learner, method) else {}


def _with_offers(holder: Any) -> list[Part]:
    return [part for part in _found(holder) if part.shown]


def _found(holder: Any) -> list[Part]:
    return [part for part in holder.parts() if part.state]
