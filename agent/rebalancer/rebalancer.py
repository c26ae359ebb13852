"""Run the strategies in turn, a short slice at a time, until none has anything left to nominate."""

from collections.abc import Callable
from dataclasses import dataclass

from agent.config.model import Strategies
from agent.engine.engine import Engine
from agent.engine.explain.cramped import cramped_warning, is_below_limit
from agent.engine.explain.rule_status import rule_reports
from agent.engine.explain.warnings import shortfalls
from agent.engine.outcomes import NoticeKind
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.rebalancer.contention.reviews import Reviews
from agent.rebalancer.executor import execute
from agent.rebalancer.proposal import Nominations, Proposal, Round, each
from agent.rebalancer.strategies import balance, contention, repairs, rule_weight

_MAINTENANCE = "upkeep"
_LOOKS_PER_SLICE = 32
_STEPS_PER_SLICE = 500
# Where many rules cannot be met, trading places is costly and mostly in vain, so it runs in bursts.
_SWAPS_PER_BURST = 64
_SECONDS_BETWEEN_BURSTS = 5.0


class _Interrupted(Exception):
    """The caller needs the thread back."""


def _never() -> bool:
    return False


@dataclass(slots=True)
class _Pass:
    strategy: str
    nominate: Callable[[Round], Nominations]
    on_timer: bool = False
    """Whether it can find something new when the engine's state has not changed."""
    on_measurement: bool = False
    """It runs after an observation that concerns it, and not after events."""
    burst: int | None = None
    costly: bool = False
    """A round may take seconds, so after an event it lets the other passes go first."""
    running: Nominations | None = None
    seen: int | None = None
    """The engine's version when it last began, or its count of observations."""
    tried: int = 0
    interrupted: tuple[Proposal, int] | None = None
    """What it was trying when it had to stop, and the engine's version then."""
    resting_until: float = 0.0


def _passes(strategies: Strategies) -> list[_Pass]:
    by_use = strategies.utilization.by == "use"
    table = (
        (True, _Pass(_MAINTENANCE, repairs.maintain, on_timer=True)),
        (strategies.promote.enabled, _Pass("promote", repairs.promote_waiting)),
        (strategies.anti_affinity.enabled, _Pass("antiAffinity", repairs.repair_anti_affinity)),
        (strategies.node_affinity.enabled, _Pass("nodeAffinity", repairs.repair_node_affinity)),
        (strategies.rule_weight.enabled, _Pass("ruleWeight", rule_weight.move_singly)),
        (strategies.rule_weight.enabled, _Pass("ruleWeight", rule_weight.move_groups, costly=True)),
        (
            strategies.rule_weight.enabled,
            _Pass("ruleWeight", rule_weight.swap_groups, burst=_SWAPS_PER_BURST, costly=True),
        ),
        (
            strategies.contention.enabled,
            _Pass("contention", contention.relieve_contention, on_measurement=True),
        ),
        (strategies.duplicates.enabled, _Pass("duplicates", balance.spread_duplicates)),
        (strategies.utilization.enabled, _Pass("utilization", balance.even_out_load, on_timer=by_use)),
        (strategies.defragment.enabled, _Pass("defragment", balance.defragment)),
    )
    return [one for enabled, one in table if enabled]


class Rebalancer:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._reviews = Reviews()
        """They outlast a new configuration, or each one would have useless moves tried again."""
        self._restart()

    def _restart(self) -> None:
        self._this_round = Round(self.engine.state, self.engine.committer, reviews=self._reviews)
        self._passes = _passes(self.engine.settings.rebalancer.strategies)
        self._announcing = _Pass("", self._announce_shortfalls)
        self._turn = 0
        self._version = self.engine.version
        """As the last step left it, so any later change is an event's."""

    def step(self, now: float, must_stop: Callable[[], bool] = _never) -> bool:
        """Do one slice of work. False means that nothing is left until an event or `next_due`.

        `must_stop` is asked every fraction of a millisecond. Once it says so, the search under way is undone.
        """
        if self._this_round.state is not self.engine.state:
            self._restart()
        this_round = self._this_round
        this_round.state.now = now
        if this_round.due is not None and this_round.due <= now:
            this_round.due, this_round.epoch = None, object()
            for one in self._passes:
                one.seen = None
        disturbed = self._version != self.engine.version
        current = self._next_pass(now)
        if current is None:
            return False
        if current.running is None:
            current.running, current.seen = current.nominate(this_round), self._progress(current)
        self._advance(current, current.running, now, must_stop)
        if current.costly and current.running and disturbed:
            self._turn += 1
        self._version = self.engine.version
        return True

    def _next_pass(self, now: float) -> _Pass | None:
        """A pass keeps its turn to the end, so that a stream of events cannot starve the later ones."""
        for offset in range(len(self._passes)):
            turn = (self._turn + offset) % len(self._passes)
            if self._has_work(self._passes[turn]) and self._passes[turn].resting_until <= now:
                self._turn = turn
                return self._passes[turn]
        self._turn = 0
        return self._announcing if self._has_work(self._announcing) else None

    def _has_work(self, one: _Pass) -> bool:
        if one.running is not None:
            return True
        return one.seen != self._progress(one) and (not one.on_measurement or self.wants_measurements)

    def _progress(self, one: _Pass) -> int:
        return self.engine.state.lasting.measurements.count if one.on_measurement else self.engine.version

    @property
    def wants_measurements(self) -> bool:
        """Whether the last observation makes `step` worth calling."""
        enabled = self.engine.settings.rebalancer.strategies.contention.enabled
        return enabled and bool(self.engine.state.lasting.measurements.waiters or self._reviews.pending)

    def _advance(
        self, current: _Pass, nominations: Nominations, now: float, must_stop: Callable[[], bool]
    ) -> None:
        unfinished, current.interrupted = current.interrupted, None
        # After an event it may be stale, and the next round will nominate it again if it is not.
        if unfinished and unfinished[1] == self.engine.version:
            self._try(current, unfinished[0], now, must_stop)
            return
        end = self.engine.steps + _STEPS_PER_SLICE
        try:
            for _ in range(_LOOKS_PER_SLICE):
                if proposal := next(nominations):
                    self._try(current, proposal, now, must_stop)
                    return
                if must_stop() or self.engine.steps >= end:
                    return
        except StopIteration:
            current.running = None
            self._turn += current is not self._announcing

    def _try(self, current: _Pass, proposal: Proposal, now: float, must_stop: Callable[[], bool]) -> None:
        def checkpoint() -> None:
            if must_stop():
                raise _Interrupted

        state = self._this_round.state
        state.checkpoint = checkpoint
        try:
            execute(self._this_round, proposal, current.strategy)
        except _Interrupted:
            state.rollback(0)
            current.interrupted = proposal, self.engine.version
            return
        except Exception as error:
            self.engine.recover(proposal.subject.spec, error)
            self._restart()
            # The same state would only give the same fault, so wait for the next event.
            for one in self._passes:
                one.seen = self._progress(one)
        finally:
            state.checkpoint = None
        current.tried += 1
        if current.burst and current.tried % current.burst == 0:
            current.resting_until = now + _SECONDS_BETWEEN_BURSTS

    def _announce_shortfalls(self, this_round: Round) -> Nominations:
        """Once nothing more can be done, say what is still unmet, if that is news."""
        state = this_round.state
        for container in each(state, list(state.containers.values())):
            facts = container.ties_changed_at, state.capacity.held
            if container.own_rules and this_round.is_unchanged(container, "warnings", facts):
                yield None
                continue
            cramped = self._announce_cramped(state, container)
            found = shortfalls(state, container, rule_reports(state, container, with_names=False))
            announced_unmet = "; ".join(x for x in found if x != cramped)
            if container.own_rules:
                this_round.note_no_result(container, "warnings", facts)
            if announced_unmet and announced_unmet != container.history.announced_unmet:
                self.engine.committer.notify(state, container.spec, NoticeKind.UNMET, announced_unmet)
            container.history.announced_unmet = announced_unmet
            yield None

    def _announce_cramped(self, state: State, container: ContainerState) -> str | None:
        """Every grant changes its CPUs, so it is told when they fall below its limit and when they halve."""
        history = container.history
        if not (container.placement and is_below_limit(state, container)):
            history.announced_cpus = 0
            return None
        has, warning = state.running_on(container.placement).bit_count(), cramped_warning(state, container)
        if warning and not 0 < history.announced_cpus < 2 * has:
            self.engine.committer.notify(state, container.spec, NoticeKind.CRAMPED, warning)
            history.announced_cpus = has
        return warning

    def run_maintenance(self) -> None:
        """Make one whole round of the steps that keep each container's place in order."""
        this_round = Round(self.engine.state, self.engine.committer)
        for proposal in filter(None, repairs.maintain(this_round)):
            execute(this_round, proposal, _MAINTENANCE)

    def next_due(self) -> float | None:
        """Return when a cool-down, the budget or a deadline next makes `step` worth calling."""
        now = self._this_round.state.now
        times = [x.resting_until for x in self._passes if x.resting_until > now and self._has_work(x)]
        return min([*times, self._this_round.due] if self._this_round.due else times, default=None)

    def wake(self) -> None:
        """Look again at all that could have changed without an event."""
        for one in self._passes:
            one.resting_until = 0.0
            if one.on_timer:
                one.seen = None

    def preview(self) -> "Rebalancer":
        twin = Rebalancer(self.engine.copy())
        twin._reviews = twin._this_round.reviews = self._reviews.copy()
        if self._this_round.state is self.engine.state:
            twin._this_round.loop_guard = self._this_round.loop_guard.copy()
        return twin

    def settle(self, now: float, *, until: float, most_steps: int = 1_000_000) -> float:
        """Step until nothing is left, skipping the waits that end by `until`; return the time reached."""
        for _ in range(most_steps):
            if not self.step(now):
                due = self.next_due()
                if due is None or due > until:
                    break
                now = due
        return now
