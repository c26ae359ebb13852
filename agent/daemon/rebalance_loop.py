"""Runs the rebalancer in slices, between the runtime's events."""

import math
from collections.abc import Callable

from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.faults import FaultGuard
from agent.rebalancer.rebalancer import Rebalancer

QUIET_SECONDS = 0.005
"""One container's events follow each other closely, so a slice waits for a gap of this length."""
LONGEST_WAIT_SECONDS = 0.1
"""The longest wait for such a gap, so that moves are also made on a busy node."""
YIELD_SECONDS = 0.1
"""The longest wait while CPUs are being cleared for a start."""
TURN_SECONDS = 0.002
"""How long the rebalancer may keep an event or a cgroup write waiting. Then it abandons its search."""
STARVED_SECONDS = 5.0
"""After searches were abandoned for this long, one may finish. Otherwise a busy node would get none."""
STEPS_PER_TURN = 16
FIRST_PAUSE_SECONDS = 1.0
LAST_PAUSE_SECONDS = 300.0


class RebalanceLoop:
    def __init__(
        self,
        rebalancer: Rebalancer,
        clock: Clock,
        faults: FaultGuard,
        must_yield: Callable[[], bool],
        stepped: Callable[[], None],
    ) -> None:
        self._rebalancer = rebalancer
        self.runtime_is_calling: Callable[[], bool] = bool
        self._clock = clock
        self._faults = faults
        self._must_yield = must_yield
        self._stepped = stepped
        self._alarm = Alarm(clock, self._run_slice)
        self._timer = Alarm(clock, self._wake_periodically)
        self._interval: float | None = None
        self.event_at = 0.0
        self._waiting_since: float | None = None
        self._stopped_since: float | None = None
        self._turn_ends = 0.0
        self._paused_until = 0.0
        self._pause = FIRST_PAUSE_SECONDS
        self._on_settled: list[Callable[[], None]] = []

    def configure(self, interval: float | None) -> None:
        """None stops it."""
        self._interval = interval
        self._timer.cancel()
        if interval is None:
            self._alarm.cancel()
            self._settle()
        else:
            self._timer.within(interval)
            self._alarm.within(QUIET_SECONDS)

    def note_event(self) -> None:
        self.event_at = self._clock.now()

    def state_changed(self) -> None:
        if self._interval is not None:
            self._alarm.within(QUIET_SECONDS)

    def measured(self) -> None:
        if self._rebalancer.wants_measurements:
            self.state_changed()

    def wake(self, settled: Callable[[], None] | None = None) -> None:
        """Look at everything again."""
        if settled:
            self._on_settled.append(settled)
        self._rebalancer.wake()
        self.state_changed()

    def preview(self) -> Rebalancer:
        """Return a rebalancer that works on a copy of the engine."""
        return self._rebalancer.preview()

    def would_delay_reply(self) -> bool:
        """Whether computing on the loop now would keep a reply waiting."""
        return self._must_yield() or self.runtime_is_calling()

    def is_quiet(self) -> bool:
        """Whether no reply waits, and none is likely to be asked for at once."""
        return self._clock.now() - self.event_at >= QUIET_SECONDS and not self.would_delay_reply()

    def _wake_periodically(self) -> None:
        if self._interval is not None:
            self._timer.within(self._interval)
            self.wake()

    def _run_slice(self) -> None:
        now = self._clock.now()
        if now < self._paused_until:
            self._alarm.within(self._paused_until - now)
            return
        self._waiting_since = self._waiting_since or now
        yielding = self._must_yield()
        overdue = now - self._waiting_since >= (YIELD_SECONDS if yielding else LONGEST_WAIT_SECONDS)
        if not overdue and (yielding or now - self.event_at < QUIET_SECONDS):
            self._alarm.within(QUIET_SECONDS)
            return
        self._waiting_since = None
        self._step(now)
        self._stepped()

    def _take_turn(self, now: float) -> bool:
        """Step until the turn is over, and tell whether there is more to do."""
        self._turn_ends = now + TURN_SECONDS
        version = self._rebalancer.engine.version
        for _ in range(STEPS_PER_TURN):
            if not self._rebalancer.step(now, self._must_stop):
                self._stopped_since = None
                return False
            # A step begun late would only be cut short.
            if self._clock.now() >= now + TURN_SECONDS / 2 or self._rebalancer.engine.version != version:
                break
        return True

    def _must_stop(self) -> bool:
        now = self._clock.now()
        if now < self._turn_ends or not self.would_delay_reply():
            return False
        self._stopped_since = self._stopped_since or now
        if now - self._stopped_since < STARVED_SECONDS:
            return True
        self._stopped_since, self._turn_ends = None, math.inf
        return False

    def _step(self, now: float) -> None:
        with self._faults.contained("rebalancing"):
            if self._take_turn(now):
                # The shortest timer, unlike an immediate call, lets the writers' threads have a turn.
                self._alarm.within(1e-6)
            else:
                self._go_idle(now)
            return
        # The same step would probably fail, or hang, again.
        self._paused_until = self._clock.now() + self._pause
        self._pause = min(self._pause * 2, LAST_PAUSE_SECONDS)
        self._alarm.soon()
        self._settle()

    def _go_idle(self, now: float) -> None:
        self._pause = FIRST_PAUSE_SECONDS
        if (due := self._rebalancer.next_due()) is not None:
            self._alarm.within(max(due - now, QUIET_SECONDS))
        self._settle()

    def _settle(self) -> None:
        while self._on_settled:
            self._on_settled.pop()()
