"""Admit a newcomer or say why not, the same for a real container and for one that is only tried."""

from collections.abc import Callable

from agent.engine.explain.refusal import explain_refusal, with_policy_names
from agent.engine.placing.admit import promote, waiting_ahead_of
from agent.engine.placing.held_room import HeldRoom, admit_to, return_to
from agent.engine.placing.later_mates import why_no_mate_will_do
from agent.engine.placing.restarts import finished_before, give_back_places, kept_place, take_lower_places
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Reason
from agent.engine.state.state import State

EVENT_STEPS = 8000
"""The most that the searches of one event may take. What is left undone is the rebalancer's."""
_STEPS_FOR_THOSE_AHEAD = 1500


def admit_or_refuse(
    state: State, container: ContainerState, room: HeldRoom, promoted: Callable[[ContainerState, int], None]
) -> Reason | None:
    """Return the refusal, after which the caller rolls back.

    Containers that have waited longer are served first. `promoted` puts the changes since a mark in force.
    """
    if container.rules.refusal:
        return Reason(container.rules.refusal)
    if container.demand.exclusive:
        with state.steps.at_most(_STEPS_FOR_THOSE_AHEAD):
            for other in waiting_ahead_of(state, container):
                with state.attempt() as attempt:
                    if attempt.succeed(promote(state, other)):
                        promoted(other, attempt.mark)
    return _place_or_refuse(state, container, room)


def _place_or_refuse(state: State, container: ContainerState, room: HeldRoom) -> Reason | None:
    for hold in room.own:
        state.remove(hold)
    kept = None
    if state.stopped:
        kept = kept_place(state, container)
        for mate in finished_before(state, container):
            state.remove(mate)
    state.add_as_newest(container)
    if container.has_hard_rules and state.matches.has_excessive_requirements(container):
        return Reason("together its required rules match too many containers")
    if never := why_no_mate_will_do(state, container):
        return Reason(with_policy_names(never, container))
    if kept and return_to(state, container, kept):
        return None
    taken = take_lower_places(state, container) if state.stopped else {}
    if not admit_to(state, container, room):
        return explain_refusal(state, container)
    give_back_places(state, container, taken)
    return None
