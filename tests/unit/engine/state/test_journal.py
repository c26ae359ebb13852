"""A rollback undoes everything that a trial has done."""

from tests.support.node import Node, guaranteed


def test_an_attempt_is_undone_unless_it_succeeds():
    node = Node()
    node.add("db", guaranteed(2))
    state = node.engine.state
    db = state.containers["db"]
    with state.attempt() as attempt:
        state.place(db, None)
        assert not attempt.succeed(False)
    assert db.placement is db.committed
    with state.attempt() as attempt:
        state.place(db, None)
        assert attempt.succeed()
    assert db.placement is None


def test_a_rollback_undoes_what_is_remembered_too():
    node = Node()
    node.add("db", guaranteed(2))
    state, lasting = node.engine.state, node.engine.state.lasting
    db, notes = state.containers["db"], dict(lasting.pods)
    placement = db.placement
    with state.trial():
        state.place(db, None)
        state.put_in_force(db)
        state.promise("uid-new", [(0xF, 1000)])
        state.spend_moves(2)
        assert (db.committed, len(lasting.recent_moves), len(lasting.promised)) == (None, 2, 1)
    assert db.committed is db.placement is placement
    assert (lasting.pods, lasting.promised, list(lasting.recent_moves)) == (notes, {}, [])


def test_trying_other_places_keeps_a_promise_until_the_whole_trial_is_undone():
    node = Node()
    node.add("db", guaranteed(2))
    state = node.engine.state
    with state.trial() as mark:
        state.place(state.containers["db"], None)
        state.promise("uid-db", [(0xF, 1000)])
        state.unplace_since(mark)
        assert state.containers["db"].placement and state.lasting.promised
    assert not state.lasting.promised
