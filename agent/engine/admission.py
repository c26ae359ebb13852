"""Admit a newcomer or say why not, the same for a real container and for one that is only tried."""

from agent.engine.explain.refusal import explain_refusal, with_policy_names
from agent.engine.placing.admit import admit
from agent.engine.placing.later_mates import why_no_mate_will_do
from agent.engine.placing.restarts import finished_before, give_back_places, take_lower_places
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Reason
from agent.engine.state.state import State

EVENT_STEPS = 8000
"""The most that the searches of one event may take. What is left undone is the rebalancer's."""
STEPS_FOR_THOSE_AHEAD = 1500


def admit_or_refuse(state: State, container: ContainerState) -> Reason | None:
    """Return the refusal, after which the caller rolls back."""
    for mate in finished_before(state, container) if state.stopped else ():
        state.remove(mate)
    state.add_as_newest(container)
    if container.has_hard_rules and state.matches.has_excessive_requirements(container):
        return Reason("together its required rules match too many containers")
    if never := why_no_mate_will_do(state, container):
        return Reason(with_policy_names(never, container))
    taken = take_lower_places(state, container) if state.stopped else {}
    if not admit(state, container):
        return explain_refusal(state, container)
    give_back_places(state, container, taken)
    return None
