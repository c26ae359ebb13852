"""A whole reconciler for a setting of the node, as a developer would add one."""

from functools import partial

import msgspec

from agent.daemon.reconcilers.base import Reconciler
from agent.daemon.reconcilers.retry import RetriedWrites
from agent.daemon.system.clock import Alarm
from agent.daemon.system.write_state import WriteState
from topology.cpuset import format_list

FILE = "workqueue_cpus"


class WorkqueueMask(Reconciler):
    """Keeps a file at the CPUs that no container holds."""

    name = "workqueues"
    subject = "the workqueue mask"

    def __init__(self, context):
        super().__init__(context)
        self._path = context.sysfs / FILE
        self._writes = RetriedWrites(FILE, context.queues.files, context.clock, context.metrics)
        self._state = WriteState()
        self._alarm = Alarm(context.clock, self._advance)
        self._original = self._held = self._mask = None
        self._saving = False

    def restore(self, saved):
        self._original = msgspec.convert(saved.get(FILE), str | None)

    def save(self):
        return {FILE: self._original} if self._original else {}

    def configure(self, config):
        self._mode = config.mode
        self._alarm.soon()

    def node_changed(self, node):
        self._mask = format_list(node.shared | node.reserved)
        self._alarm.soon()

    def check_drift(self):
        if self.is_idle():
            self._context.queues.files.submit(self._path.read_text, self._was_read)

    def blocks_start(self, container):
        return "" if self.is_idle() else "workqueues to leave its CPUs"

    def warnings(self, container):
        return [self._state.warning] if self._state.warning and container is None else []

    def is_idle(self):
        return self._wanted() in (None, self._held) and not self._state.writing

    def _wanted(self):
        return self._mask if self._mode.places else self._original if self._mode.unpins else None

    def _advance(self):
        state, wanted = self._state, self._wanted()
        if self.is_idle() or state.writing or self._saving:
            return
        if self._original is None:
            self._saving = True
            self._context.queues.files.submit(self._path.read_text, self._save_original)
        elif (pause := state.retry_at - self._context.clock.now()) > 0:
            self._alarm.within(pause)
        else:
            self._writes.send(state, partial(self.write, wanted), self._was_read)

    def write(self, value):
        self._path.write_text(value)
        return value

    def _save_original(self, value):
        self._original = value
        self._context.save_then(self._saved)

    def _saved(self):
        self._saving = False
        self._advance()

    def _was_read(self, value):
        self._held = value if isinstance(value, str) else None
        self._context.progressed()
        self._advance()
