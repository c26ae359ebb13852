"""Look ahead to a pod's containers that are still to come, so that their order does not matter."""

from dataclasses import replace

from agent.engine.candidates.finder import Survey
from agent.engine.candidates.fit import Ask
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.placing.joint_search import Arrangement, Search, tied_order
from agent.engine.state.container import Resident
from agent.engine.state.demand import MILLI
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from agent.workload.model import Container, Qos, Resources

_MOST_MATES = 8
_EFFORT = 40


def place_with_mates(state: State, resident: Resident) -> bool:
    """Place a newcomer where its pod as a whole does best, if it has mates to think of."""
    pod = resident.container.pod
    state.notes.promised.pop(pod.uid, None)
    expected = _expected_mates(state, resident)
    if not expected:
        return False
    with state.trial():
        mates = [_phantom(state, resident.container, name, size) for name, size in expected.items()]
        tied = [mate for mate in mates if mate.has_hard_rules or partners(mate)]
        if not tied or not (resident.demand.exclusive or partners(resident)):
            return False
        order = tied_order(resident, tied)
        found = Search(state, order, effort=_EFFORT).best()
    if not found:
        return False
    return _keep_own_part(state, resident, found)


def _keep_own_part(state: State, resident: Resident, found: Arrangement) -> bool:
    placement = found[resident]
    assert placement
    # The phantoms may have narrowed floating containers, so only the newcomer's own choice is kept.
    survey = Survey(state, resident, Ask(region=placement.footprint))
    if placement.floats or not survey.options:
        return False
    option = survey.options[0]
    option.placement = placement
    mark = state.mark()
    survey.take(option)
    if breaks_a_rule(state, mark):
        state.rollback(mark)
        return False
    rooms = [
        (x.footprint, mate.demand.total) for mate, x in found.items() if mate.phantom and x and not x.floats
    ]
    state.notes.promised[resident.container.pod.uid] = rooms
    return True


def _phantom(state: State, sibling: Container, name: str, resources: Resources) -> Resident:
    labels = {**sibling.labels, "io.kubernetes.container.name": name}
    mate = state.resident_for(Container(f"{sibling.id}/{name}", name, sibling.pod, resources, labels))
    mate.phantom = True
    state.add(mate)
    return mate


def _expected_mates(state: State, resident: Resident) -> dict[str, Resources]:
    container = resident.container
    pod, known = container.pod, container.pod.standing.containers
    if not (pod.rules.names or resident.peers) or (known and container.name not in known):
        return {}
    notes = state.notes.pods.get(pod.uid)
    seen = {container.name, *(notes.last_cpus if notes else ())}
    names = [name for name in known or pod.rules.names if name not in seen][:_MOST_MATES]
    if known or not names:
        return {name: known[name] for name in names}
    estimate = _estimate(state, resident, len(names))
    return dict.fromkeys(names, estimate) if estimate else {}


def _estimate(state: State, resident: Resident, count: int) -> Resources | None:
    """Share what is left of the pod's total among its mates; None if nothing is left for any."""
    own, pod = resident.container.resources, resident.container.pod
    if not pod.total.cpu_request:
        return own
    left = pod.total.cpu_request - sum(x.container.resources.cpu_request for x in state.by_pod[pod.uid])
    if left <= 0:
        # An init container may be as large as the whole pod; the mates follow once it has gone.
        return None if pod.qos is Qos.GUARANTEED else Resources()
    share = left // count
    largest_zone = max(zone.bit_count() for zone in state.layout.near.domains) * MILLI
    if share + own.cpu_request > largest_zone:
        # The total probably includes large containers that no rule names.
        share = min(share, own.cpu_request)
    if share >= MILLI and pod.qos is Qos.GUARANTEED:
        share -= share % MILLI
    return replace(own, cpu_request=share, cpu_limit=share if own.cpu_limit else 0, hugepages=())
