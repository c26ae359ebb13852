"""The strategy that parts shared containers which keep each other waiting, and checks that it helped."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from agent.demand.cpus import MILLI
from agent.engine.candidates.finder import CandidateFinder
from agent.engine.candidates.fit import SearchOptions
from agent.engine.constraints.violations import breaks_a_rule
from agent.engine.placing.maintenance import missing_cpus, regrow
from agent.engine.state.container import ContainerState
from agent.engine.state.move_policy import budget_allows_at, may_move, move_order
from agent.engine.state.observation import home_of
from agent.engine.state.placement import Reason
from agent.engine.state.state import State
from agent.rebalancer.contention.forecast import Forecast, bearable_load
from agent.rebalancer.contention.reviews import Review, Reviews, mean_wait, verdict_on
from agent.rebalancer.proposal import Nominations, Proposal, Round, each
from agent.rebalancer.strategies.balance import move_into
from topology.cpuset import CpuSet

_BUSY_LOAD = 0.6
"""In a home with less load than this, a wait has some other cause than the containers there."""
_CULPRIT_SHARE = 0.25
"""A container is moved for another only if it wants this share of what the other's busiest neighbour does."""
_MOST_TRIES = 4
_MOST_PARTED = 8
_OBSERVATIONS_BETWEEN_SEARCHES = 6


class _Crowd(NamedTuple):
    """The containers of one home that keep waiting."""

    home: CpuSet
    waits: dict[ContainerState, float]
    """The longest first."""


def relieve_contention(this_round: Round) -> Nominations:
    state, reviews = this_round.state, this_round.reviews
    reviews.catch_up(state)
    yield from _review_moves(this_round)
    for crowd in _crowds(state, reviews):
        if not crowd.home & reviews.under_review(state):
            yield from _thin_out(this_round, crowd)
        yield None


def _may_go(state: State, container: ContainerState) -> bool:
    """No timer is set for what is held back, since the next observation brings another look."""
    shared = home_of(state, container) and not container.demand.exclusive
    return bool(shared) and may_move(state, container) and budget_allows_at(state, 1) == state.now


def _may_displace(waiter: ContainerState, other: ContainerState) -> bool:
    """A wait is easy to fake, so a tenant's counts only against its own namespace, whatever its priority."""
    namespace = waiter.spec.pod.namespace
    if waiter.priority is None or other.priority is None or other.priority > waiter.priority:
        return False
    return namespace == other.spec.pod.namespace or waiter.demand.trusted


def _crowds(state: State, reviews: Reviews) -> list[_Crowd]:
    waits = {
        state.containers[key]: wait
        for key in state.lasting.measurements.waiters
        if (wait := mean_wait(state, key)) is not None
    }
    crowds: dict[CpuSet, _Crowd] = {}
    for waiter in sorted(waits, key=lambda x: -waits[x]):
        if (home := home_of(state, waiter)) and not reviews.is_paused(state, waiter):
            crowds.setdefault(home, _Crowd(home, {})).waits[waiter] = waits[waiter]
    return list(crowds.values())


def _thin_out(this_round: Round, crowd: _Crowd) -> Nominations:
    """Move one container, and more for as long as the rest would still overload the home."""
    state, reviews = this_round.state, this_round.reviews
    forecast, commits = Forecast(state), state.commits
    if not forecast.calmer_than(crowd.home):
        return
    for mover in each(state, _in_moving_order(state, forecast, crowd.home)):
        if state.commits != commits:
            forecast, commits = Forecast(state), state.commits
        begun = crowd.home & reviews.under_review(state)
        if forecast.confined.mean(crowd.home) < (bearable_load(forecast.settings) if begun else _BUSY_LOAD):
            return
        ready = home_of(state, mover) & crowd.home and _may_go(state, mover)
        if ready and not reviews.is_paused(state, mover):
            # Load changes with no event, so a search that found nothing is repeated now and then.
            period = state.lasting.measurements.count // _OBSERVATIONS_BETWEEN_SEARCHES
            facts = this_round.repair_facts(mover), crowd.home, period
            yield from this_round.once(
                mover, "contention", facts, _nominate(this_round, forecast, crowd, mover)
            )
        yield None


def _neighbours(state: State, home: CpuSet) -> list[ContainerState]:
    return [x for x in state.placed_in(home) if home_of(state, x) & home]


def _in_moving_order(state: State, forecast: Forecast, home: CpuSet) -> list[ContainerState]:
    """The lowest priority goes first, and among equals the one that takes most beyond its request."""
    return sorted(
        _neighbours(state, home),
        key=lambda x: (x.priority or 0, move_order(x), x.demand.shared - forecast.want_of(x)),
    )


def _nominate(this_round: Round, forecast: Forecast, crowd: _Crowd, mover: ContainerState) -> Nominations:
    state = this_round.state
    wants = {x: forecast.want_of(x) for x in _neighbours(state, crowd.home)}
    busiest = sorted(wants, key=lambda x: -wants[x])
    state.steps.taken += len(wants) // 4
    load = forecast.confined.mean(crowd.home)

    def gains(waiter: ContainerState) -> bool:
        strangers = load - wants[waiter] / MILLI / crowd.home.bit_count()
        if strangers < forecast.settings.wait_percent / 200:
            return False
        rival = next((x for x in busiest if x is not waiter), waiter)
        to_blame = wants[mover] >= _CULPRIT_SHARE * wants[rival]
        return waiter is mover or (to_blame and _may_displace(waiter, mover))

    if waiters := {x: wait for x, wait in crowd.waits.items() if x in wants and gains(x)}:
        parted = [x.spec.id for x in dict.fromkeys([*busiest[:2], *waiters]) if x is not mover]
        yield Proposal(
            mover,
            _cause(state, mover, waiters, crowd.home),
            partial(_move_away, this_round.reviews, crowd.home),
            repeatable=True,
            measured=True,
            done=partial(_note_move, this_round.reviews, mover.footprint, waiters, parted),
        )


def _cause(state: State, mover: ContainerState, waiters: dict[ContainerState, float], home: CpuSet) -> str:
    waiter, zone = next((x for x in waiters if x is not mover), mover), state.layout.name(home)
    share = f"{waiters[waiter]:.0%} of the time"
    if waiter is mover:
        return f"it waited {share} for other containers in {zone}"
    return f"{waiter.spec.path} waited {share} for the CPUs that they shared in {zone}"


def _move_away(reviews: Reviews, crowded: CpuSet, state: State, mover: ContainerState) -> bool:
    """Take the least loaded of the places that are best for its rules."""
    forecast, pool = Forecast(state), state.pools.cpus_in()
    departure, calmer = forecast.departure(mover), forecast.calmer_than(crowded)
    region = ~(crowded | mover.footprint | reviews.closed_to(state, mover))
    state.place(mover, None)
    finder = CandidateFinder(state, mover, SearchOptions(region=region, urgent=True))
    found = [x for x in finder.candidates if x.footprint & calmer and departure.gains_by(x.footprint & pool)]
    found.sort(key=lambda x: (x.rank.before_scorers, round(departure.others.mean(x.footprint & pool), 2)))
    for candidate in found[:_MOST_TRIES]:
        with state.attempt() as attempt:
            finder.take(candidate)
            # A home wider than the region would only grow back.
            stays = home_of(state, mover) and not (missing_cpus(state, mover) and regrow(state, mover))
            if attempt.succeed(stays and not breaks_a_rule(state, 0, binding_only=False)):
                _give_reason(state, mover, "where the measured load is lower")
                return True
    return False


def _move_back(origin: CpuSet, state: State, mover: ContainerState) -> bool:
    if moved := move_into(origin, state, mover):
        _give_reason(state, mover, "as before")
    return moved


def _give_reason(state: State, mover: ContainerState, words: str) -> None:
    """The search's own reason would speak of a choice that it was not given."""
    placement = mover.placement
    assert placement
    why = Reason(f"a home in {state.layout.name(placement.footprint)}, {words}")
    state.amend(mover, replace(placement, why=why))


def _note_move(
    reviews: Reviews,
    origin: CpuSet,
    waiters: dict[ContainerState, float],
    parted: list[str],
    state: State,
    mover: ContainerState,
) -> None:
    key, measurements = mover.spec.id, state.lasting.measurements
    joined = [x.spec.id for x in _neighbours(state, home_of(state, mover)) if _may_displace(x, mover)]
    before = {x: wait for x in joined if (wait := mean_wait(state, x)) is not None}
    own = measurements.waits.get(key)
    before[key] = sum(own.samples) / len(own.samples) if own and own.samples else 0.0
    before |= {x.spec.id: wait for x, wait in waiters.items()}
    ids = tuple(x.spec.id for x in waiters)
    reviews.begin(state, Review(key, origin, mover.footprint, measurements.count, ids, before))
    still_here = [x for x in mover.history.parted_from if x in state.containers]
    mover.history.parted_from = tuple(dict.fromkeys([*parted, *still_here]))[:_MOST_PARTED]


def _review_moves(this_round: Round) -> Nominations:
    """A useless move is kept, because going back would cost as much again. A harmful one is undone."""
    state, reviews = this_round.state, this_round.reviews
    for review in list(reviews.pending.values()):
        if not review.harmful and (verdict := verdict_on(state, review)):
            reviews.conclude(state, review, verdict)
    for review in [x for x in reviews.pending.values() if x.harmful]:
        mover = state.containers.get(review.mover)
        if mover and _may_go(state, mover):
            cause = f"its move from {state.layout.name(review.origin & state.layout.cpus)} made waits longer"
            act = partial(_move_back, review.origin)
            yield Proposal(mover, cause, act, repeatable=True, measured=True, done=_note_return)
            reviews.note_undo_tried(state, review)


def _note_return(state: State, mover: ContainerState) -> None:
    beside = {x.spec.id for x in state.placed_in(mover.footprint)}
    mover.history.parted_from = tuple(x for x in mover.history.parted_from if x not in beside)
