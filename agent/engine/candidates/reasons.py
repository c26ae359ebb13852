"""The words for why a search chose one place, and why other zones did not do."""

from typing import TYPE_CHECKING

from agent.engine.candidates.home_level import shown_home
from agent.engine.candidates.scoring import Candidate
from agent.engine.state.placement import MACHINE, CandidateRow, Placement, Reason
from agent.engine.state.wording import count_of, singular
from topology.cpuset import CpuSet

if TYPE_CHECKING:
    from agent.engine.candidates.finder import CandidateFinder


def why_not(finder: "CandidateFinder", zone: CpuSet) -> str:
    """Complete "these zones ..." for a zone that does not hold the container."""
    if reason := finder.unfit.get(zone):
        return reason
    state, exclusions = finder.state, finder.allowed.exclusions
    # An exclusive container cannot use reserved CPUs, so the cause need not cover them.
    usable = state.layout.unreserved(zone) or zone if finder.takes_cpus else zone
    left = usable & finder.allowed.cpus
    widest = max(exclusions, key=lambda x: (x.cpus & usable).bit_count(), default=None)
    if widest and not left:
        return widest.reason
    if finder.takes_cpus and zone.bit_count() < (wanted := finder.container.demand.exclusive):
        return f"have fewer than {wanted} CPUs in all"
    if not finder.spares_rivals(zone, 0):
        return "hold the last shared CPUs of a container that the anti-affinity keeps away"
    if not finder.takes_cpus and finder.room.is_squeezed(state.pools.shared.span_in(left)):
        return "have only a few shared CPUs left, while other zones are idle"
    if widest and left != usable:
        return f"{finder.shortage} once CPUs that {widest.reason} are left out"
    return finder.shortage


def why_the_only_choice(finder: "CandidateFinder", placement: Placement) -> Reason:
    if finder.container.demand.preserved:
        return Reason("cpu.preserve leaves its CPUs alone")
    if placement.waiting:
        return Reason("it runs on shared CPUs until there is room for its exclusive ones")
    if not placement.is_floating:
        return Reason("it runs on the reserved CPUs")
    closed = next((x.reason for x in finder.allowed.exclusions if x.cpus), "")
    if not closed and finder.allowed.yielding:
        closed = "a required anti-affinity closes to it"
    exception = f", except those that {closed}" if closed else ""
    return Reason(f"no rule gives it a home, so it floats over the shared CPUs{exception}")


def why_chosen(finder: "CandidateFinder", candidate: Candidate, placement: Placement) -> Reason:
    if placement.is_floating:
        sentence = "it floats over the shared CPUs, because no narrower zone suits it"
    else:
        what = count_of(placement.exclusive.bit_count(), "exclusive CPU") if finder.takes_cpus else "a home"
        zone = shown_home(finder.state.layout, placement)
        sentence = (
            f"{what} in {'the machine' if zone == MACHINE else zone}, because {_cause(finder, candidate)}"
        )
    return Reason(
        sentence, finder.scoring.columns, _rows(finder, candidate), finder.container.profile.weights
    )


def _cause(finder: "CandidateFinder", chosen: Candidate) -> str:
    best, *others = finder.candidates
    if finder.outweighed and not others:
        return "it meets the most weight of rules and devices"
    if chosen is best:
        return finder.scoring.decider(best, others[0] if others else None)
    if chosen is finder.least_loaded:
        return f"it scores best under the {finder.container.profile.name} profile, given the measured load"
    return "it is the best place together with the containers that its rules tie it to"


def _rows(finder: "CandidateFinder", chosen: Candidate) -> tuple[CandidateRow, ...]:
    layout, scoring = finder.state.layout, finder.scoring
    rows = [
        CandidateRow(
            layout.describe(x.zone)[0], None, scoring.points(x), x is chosen, x.lacks, x.shared_cores
        )
        for x in finder.candidates
    ]
    fitting = {x.zone for x in finder.candidates}
    unfit = [zone for zone in finder.unfit if zone not in fitting]
    rows += [CandidateRow(layout.describe(x)[0], singular(why_not(finder, x))) for x in unfit]
    rows += [CandidateRow(layout.describe(x)[0], "meets less rule weight") for x in finder.outweighed]
    return tuple(rows)
