"""Whether a required affinity to a pod mate that is still to come could ever hold."""

from agent.demand.effective_rules import pod_rules_under
from agent.engine.candidates.fit import SearchOptions
from agent.engine.constraints.violations import describe_rule, violations_of
from agent.engine.placing.joint_search import JointSearch
from agent.engine.placing.pod_lookahead import mate_of
from agent.engine.placing.single import place_directly
from agent.engine.state.container import ContainerState, SelectorGroup
from agent.engine.state.selector_index import hard_peer_rules, targets
from agent.engine.state.state import State
from agent.engine.state.wording import some
from agent.rules.model import PeerRule, Reach
from agent.workload.model import Container, Resources

_MOST_MATCHES = 4
_EFFORT = 24
_STEPS = 1500


def why_no_mate_will_do(state: State, container: ContainerState) -> str | None:
    """Return the refusal. A doubt admits the container, as does a rule that only fails for lack of room."""
    if not container.has_hard_rules:
        return None
    with state.steps.at_most(_STEPS):
        return _hopeless_rule(state, container)


def _hopeless_rule(state: State, container: ContainerState) -> str | None:
    for rule, group in hard_peer_rules(container):
        if state.steps.spent:
            break
        # Under "*", the container that all the others must be near to has the rule too.
        if rule.reach is not Reach.POD or not rule.attracts or group.accepts(container):
            continue
        if targets(container, rule, group) or (matches := _matches(state, container.spec, group)) is None:
            continue
        if any(_could_meet(state, container.spec, rule, x) for x in matches):
            continue
        names = some(list(dict.fromkeys(x.name for x in matches))) if matches else ""
        cause = (
            f"even on an empty machine, the rules and sizes of this container and {names} keep them apart"
            if matches
            else "no container that runs beside it in its pod has such a name"
        )
        return f"it must be {describe_rule(state, rule)}, which can never hold: {cause}"
    return None


def _matches(state: State, spec: Container, group: SelectorGroup) -> list[Container] | None:
    """List the mates that match, or None if that cannot be told."""
    known = spec.pod.info.containers
    if known and spec.name not in known:
        # An init container ends before its mates begin.
        return None
    # Without the pod's spec, a mate may be small and shared, or like this container.
    names = () if known else pod_rules_under(spec, state.settings).names
    sizes = [*known.items(), *((name, size) for name in names for size in (Resources(), spec.resources))]
    state.steps.taken += len(sizes)
    mates = (mate_of(state, spec, name, size) for name, size in sizes if name != spec.name)
    matches = [x.spec for x in mates if group.accepts(x)]
    return matches if (known or matches) and len(matches) <= _MOST_MATCHES else None


def _could_meet(state: State, owner: Container, rule: PeerRule, mate: Container) -> bool:
    if state.steps.spent:
        return True
    empty = state.for_twin(state.layout.machine)
    empty.now = state.now
    pair = [empty.new_container(owner), empty.new_container(mate)]
    for each in pair:
        empty.add(each)
    for order in (pair, pair[::-1]):
        if found := JointSearch(empty, order, effort=_EFFORT).best():
            with empty.trial():
                empty.apply(found)
                if all(x.rule != rule for x in violations_of(empty, pair[0])):
                    return True
    # A container that has no place even alone needs a third one, or is refused for another reason.
    return empty.steps.spent or not all(_fits_alone(empty, x) for x in pair)


def _fits_alone(state: State, container: ContainerState) -> bool:
    with state.trial():
        return not container.demand.preserved and place_directly(state, container, SearchOptions())
