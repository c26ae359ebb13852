"""Fails any call of the engine, and any slice of the rebalancer, that takes too many steps."""

MOST_STEPS = 16_000
MOST_STEPS_TO_SYNCHRONIZE = 100_000
_EVENTS = ("create", "update", "remove", "remove_pod", "reconfigure", "set_pod_info", "observe_memory")


def limit_steps(engine, rebalancer):
    for name in _EVENTS:
        _limit(engine, engine, name, MOST_STEPS)
    _limit(engine, engine, "hold_room", 2 * MOST_STEPS)
    _limit(engine, engine, "synchronize", MOST_STEPS_TO_SYNCHRONIZE)
    _limit(engine, rebalancer, "step", MOST_STEPS)


def _limit(engine, owner, name, most):
    def limited(*arguments, **keywords):
        before = engine.steps
        try:
            return getattr(type(owner), name)(owner, *arguments, **keywords)
        finally:
            assert engine.steps - before <= most, f"{name} took {engine.steps - before} steps"

    setattr(owner, name, limited)
