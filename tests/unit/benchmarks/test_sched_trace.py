import pytest

from tests.lab.sched_trace import Wait, waits_of


def switch(cpu, time, leaves, enters):
    return (
        f"  a b-{leaves}  [{cpu:03}] d..2.  {time:.6f}: sched_switch: prev_comm=a b prev_pid={leaves} "
        f"prev_prio=120 prev_state=R+ ==> next_comm=c next_pid={enters} next_prio=120"
    )


def test_a_wait_is_put_down_to_whoever_has_the_cpu_that_the_process_is_queued_on():
    lines = [
        "# entries-in-buffer/entries-written: 7/7   #P:16",
        switch(2, 1, 0, 50),
        switch(1, 2, 7, 30),
        switch(1, 3, 30, 40),
        "  c-50  [002] d..2.  5.000000: sched_migrate_task: comm=sh pid=7 prio=120 orig_cpu=1 dest_cpu=2",
        switch(2, 6, 50, 7),
        switch(2, 8, 7, 0),
        switch(2, 9, 0, 7),
    ]
    waits = list(waits_of(7, "\n".join(lines)))
    assert waits == [Wait(2, 3, 30), Wait(3, 5, 40), Wait(5, 6, 50)]
    assert [wait.seconds_within(4, 5.5) for wait in waits] == [0, 1, 0.5]


def test_a_trace_that_has_lost_events_is_refused():
    with pytest.raises(AssertionError, match="only 5 of its 9"):
        list(waits_of(7, "# entries-in-buffer/entries-written: 5/9"))
