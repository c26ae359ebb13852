"""Look ahead to a pod's containers that are still to come, so that their order does not matter."""

from dataclasses import replace

from agent.demand.cpus import MILLI
from agent.demand.effective_rules import pod_rules_under
from agent.engine.candidates.finder import CandidateFinder
from agent.engine.candidates.fit import SearchOptions
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.placing.joint_search import Arrangement, JointSearch, tied_order
from agent.engine.state.container import ContainerState
from agent.engine.state.selector_index import partners
from agent.engine.state.state import State
from agent.workload.kubelet_labels import CONTAINER_NAME
from agent.workload.model import Container, Qos, Resources

_MOST_MATES = 8
_EFFORT = 40


def place_with_mates(state: State, container: ContainerState) -> bool:
    """Place a newcomer where its pod as a whole does best, if it has mates to think of."""
    pod = container.spec.pod
    state.promise(pod.uid, None)
    expected = {} if state.steps.spent else _expected_mates(state, container)
    if not expected:
        return False
    with state.trial():
        mates = [_placeholder(state, container.spec, name, size) for name, size in expected.items()]
        tied = [mate for mate in mates if mate.has_hard_rules or mate.spec.devices or partners(mate)]
        if not tied or not (container.demand.exclusive or partners(container)):
            return False
        # A device fixes a place on the machine, so the others are placed around its holder.
        first = max([container, *tied], key=lambda x: bool(x.spec.devices))
        order = tied_order(first, [container, *tied])
        found = JointSearch(state, order, effort=_EFFORT).best()
        if not found and (bound := next((x for x in order[1:] if x.has_hard_rules), None)):
            # Its hard rules may leave it only a zone that is not among the first one's favourites.
            found = JointSearch(state, tied_order(bound, order), effort=_EFFORT).best()
    if not found:
        return False
    return _keep_own_part(state, container, found)


def awaits_mate_with_hard_rules(state: State, container: ContainerState) -> bool:
    spec = container.spec
    placed = {x.spec.name for x in state.by_pod[spec.pod.uid]}
    mates = (mate_of(state, spec, *x) for x in spec.pod.info.containers.items() if x[0] not in placed)
    return any(mate.has_hard_rules for mate in mates)


def _keep_own_part(state: State, container: ContainerState, found: Arrangement) -> bool:
    placement = found[container]
    assert placement
    # The placeholders may have narrowed floating containers, so only the newcomer's own choice is kept.
    finder = CandidateFinder(state, container, SearchOptions(region=placement.footprint))
    if placement.is_floating or not finder.candidates:
        return False
    candidate = finder.candidates[0]
    candidate.placement = placement
    with state.attempt() as attempt:
        finder.take(candidate)
        if not attempt.succeed(not breaks_a_rule(state, attempt.mark)):
            return False
    rooms = [
        (x.footprint, mate.demand.total)
        for mate, x in found.items()
        if mate.placeholder and x and not x.is_floating
    ]
    state.promise(container.spec.pod.uid, rooms)
    return True


def mate_of(state: State, sibling: Container, name: str, resources: Resources) -> ContainerState:
    labels = {**sibling.labels, CONTAINER_NAME: name}
    devices = sibling.mates_devices.get(name, ())
    return state.new_container(
        Container(f"{sibling.id}/{name}", name, sibling.pod, resources, labels, devices)
    )


def _placeholder(state: State, sibling: Container, name: str, resources: Resources) -> ContainerState:
    mate = mate_of(state, sibling, name, resources)
    mate.placeholder = True
    state.add(mate)
    return mate


def _expected_mates(state: State, container: ContainerState) -> dict[str, Resources]:
    spec = container.spec
    pod, known = spec.pod, spec.pod.info.containers
    named = dict.fromkeys([*pod_rules_under(spec, state.settings).names, *spec.mates_devices])
    if not (named or container.peers) or (known and spec.name not in known):
        return {}
    notes = state.lasting.pods.get(pod.uid)
    seen = {*(x.spec.name for x in state.by_pod[pod.uid]), *(notes.last_cpus if notes else ())}
    names = [name for name in known or named if name not in seen][:_MOST_MATES]
    if known or not names:
        return {name: known[name] for name in names}
    estimate = _estimate(state, container, len(names))
    return dict.fromkeys(names, estimate) if estimate else {}


def _estimate(state: State, container: ContainerState, count: int) -> Resources | None:
    """Share what is left of the pod's total among its mates; None if nothing is left for any."""
    own, pod = container.spec.resources, container.spec.pod
    if not pod.total.cpu_request:
        return own
    left = pod.total.cpu_request - sum(x.spec.resources.cpu_request for x in state.by_pod[pod.uid])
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
