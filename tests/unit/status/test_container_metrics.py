"""The series for each container, their bound, and the measurements summed up for the node."""

import random

import pytest

from agent.engine.report import Measured, Neighbour, RefusalReport
from agent.status.metrics import SAMPLES_A_PART, Metrics
from tests.unit.cli.reports import HOSTILE, container, crowded, owner, rule, status
from tests.unit.status.test_metrics import eventful, families


def series(current, most=100, prefix="nearfar_container_"):
    return [
        (sample.name.removeprefix(prefix), sample.labels, sample.value)
        for family in families(Metrics(), current, most)
        for sample in family.samples
        if sample.name.startswith(prefix)
    ]


def pods(current, most):
    return {labels["pod"] for _, labels, _ in series(current, most)}


def left_out(current, most):
    [(_, _, count)] = series(current, most, "nearfar_left_out_containers")
    return count


def sharer(pod, **measured):
    return container(f"shop/{pod}/app", "0-7", qos="Burstable", measured=Measured(**measured))


def test_nothing_names_a_pod_unless_asked():
    labels = {label for _, labels, _ in series(eventful(), 0, "") for label in labels}
    assert "qos" in labels
    assert not labels & {"namespace", "pod", "container"}


def test_a_container_has_its_placement_rules_and_measurements():
    neighbours = (
        Neighbour("batch", "hog", "job", "cpus", 1500),
        Neighbour("batch", "far", "job", "l3", 4000),
    )
    rules = (rule("a", met=False), rule("b", met=False), rule("c"), rule("d", hard=True))
    measured = Measured(1750, 0.25, 0.125, 0.5, 100, 42.0, neighbours, cpus="2-3", cause="neighbours")
    placed = container(
        "shop/db/pg", "2-7", "2-3", mode="mixed", home="numa/0", rules=rules, measured=measured
    )
    who = {"namespace": "shop", "pod": "db", "container": "pg"}
    hog = {"neighbour_namespace": "batch", "neighbour_pod": "hog", "neighbour_container": "job"}
    assert series(status(placed)) == [
        ("info", who | {"mode": "mixed", "qos": "Guaranteed", "home": "numa/0"}, 1),
        ("cpus", who, 6),
        ("exclusive_cpus", who, 2),
        ("unmet_rules", who | {"strength": "preferred"}, 2),
        ("unmet_rules", who | {"strength": "required"}, 0),
        ("cpu_use", who, 1.75),
        ("cpu_wait_ratio", who, 0.25),
        ("throttled_ratio", who, 0.125),
        ("remote_memory_ratio", who, 0.5),
        ("foreign_cpu_ratio", who, 0.05),
        ("interrupts_per_second", who, 42),
        ("affected", who | {"cause": "neighbours"}, 1),
        ("neighbour_cpu_use", who | hog, 1.5),
    ]


def test_what_is_unknown_has_no_series_but_zero_has():
    names = [name for name, _, _ in series(status(sharer("web", cpu_use=0, throttled=0.0)))]
    assert names == ["info", "cpus", "cpu_use", "throttled_ratio"]


def test_the_time_lost_is_added_up_for_each_container():
    current = status(
        sharer("a", cpu_wait=0.125, throttled=0.25, cpu_queued=0.5),
        sharer("b", cpu_wait=0.25, throttled=0.375, cpu_queued=0.0),
        sharer("no-psi", throttled=1.0),
    )
    each = {labels["pod"]: value for _, labels, value in series(current, 9, "nearfar_container_cpu_lost")}
    node = {
        labels["statistic"]: value for _, labels, value in series(current, 0, "nearfar_measured_cpu_lost")
    }
    assert (each, node) == ({"a": 0.875, "b": 0.625}, {"max": 0.875, "mean": 0.75})


@pytest.mark.parametrize("cause", ["", "quota", "cpus", "host", "threads"])
def test_a_neighbour_is_named_only_if_it_is_the_cause(cause):
    waiter = sharer("web", cpu_wait=0.3, cause=cause, neighbours=(Neighbour("a", "b", "c", "cpus", 900),))
    assert series(status(waiter), prefix="nearfar_container_neighbour") == []


def test_the_worst_are_kept_and_the_rest_are_counted():
    worst_first = [
        container("shop/violator/app", "0-7", rules=(rule("x", met=False, hard=True),)),
        container("shop/demoted/app", "0-7", mode="waiting"),
        sharer("squeezed", cpu_wait=0.0, cpu_queued=0.9, cause="cpus"),
        sharer("starved", cpu_wait=0.6, cause="neighbours"),
        sharer("disturbed", cpu_wait=0.4, cause="host"),
        sharer("slowed", cpu_wait=0.2, cause="neighbours"),
        container("shop/unmet/app", "0-7", rules=(rule("x", met=False),)),
        sharer("throttled", throttled=0.8, cause="quota"),
        sharer("remote", remote_memory=0.9, cause="memory"),
        owner("shop/exclusive/app", "10-11"),
        sharer("well", cpu_wait=0.01),
    ]
    shuffled = random.Random(1).sample(worst_first, len(worst_first))
    current = status(*shuffled, refused=(RefusalReport("shop", "refused", "app", "no room"),))
    names = ["refused", *(each.pod for each in worst_first)]
    for most in range(1, len(names) + 2):
        assert pods(current, most) == set(names[:most])
        assert left_out(current, most) == len(names[most:])


def test_noise_and_newcomers_do_not_change_who_is_kept():
    chance = random.Random(2)
    for total in (20, 30):
        noisy = [sharer(f"{99 - n}", cpu_wait=chance.uniform(0, 0.04), cpu_use=n) for n in range(total)]
        assert pods(status(*noisy), 3) == {"99", "98", "97"}


def test_refusals_are_bounded_too():
    current = status(sharer("web"), refused=tuple(RefusalReport("a", f"p{n}", "c", "no") for n in range(50)))
    assert (len(series(current, 5)), left_out(current, 5)) == (5, 46)


def test_one_name_gives_one_series():
    refusal = RefusalReport("shop", "web", "app", "no room")
    current = status(sharer("web", cpu_use=1000), sharer("web", cpu_use=2000), refused=(refusal, refusal))
    found = [(name, value) for name, _, value in series(current, 1)]
    assert found == [("refused", 1), ("info", 1), ("cpus", 8), ("cpu_use", 2)]
    assert left_out(current, 1) == 0


def test_names_stay_text_and_only_impossible_ones_are_cut():
    names = pods(status(sharer("k" * 253), sharer("x" * 9999), sharer(HOSTILE + "\\")), 9)
    assert {"k" * 253, "x" * 250 + "..."} < names
    assert len(names) == 3 and all(name.isprintable() for name in names)


def test_the_nodes_measurements_cover_every_container_that_has_a_value():
    current = status(
        sharer("a", cpu_use=500, cpu_wait=0.5),
        sharer("b", cpu_use=1500, cpu_wait=0.25),
        sharer("c", cpu_use=0),
        owner("shop/db/pg", "8-11", measured=Measured(foreign_cpu=1000, cpus="8-11")),
        owner("shop/new/pg", "12-13"),
    )
    found = {
        (name, labels["mode"], labels["qos"], labels.get("statistic")): value
        for name, labels, value in series(current, 1, "nearfar_measured_")
    }
    shared, exclusive = ("shared", "Burstable"), ("exclusive", "Guaranteed")
    assert found == {
        ("containers", *shared, None): 3,
        ("containers", *exclusive, None): 1,
        ("cpu_use", *shared, "max"): 1.5,
        ("cpu_use", *shared, "sum"): 2,
        ("cpu_wait_ratio", *shared, "max"): 0.5,
        ("cpu_wait_ratio", *shared, "mean"): 0.375,
        ("foreign_cpu_ratio", *exclusive, "max"): 0.25,
        ("foreign_cpu_ratio", *exclusive, "mean"): 0.25,
    }


def test_the_affected_are_counted_by_cause_unless_nothing_is_measured():
    current = status(
        sharer("a", cause="quota"),
        sharer("b", cause="quota"),
        sharer("c", cpu_wait=0.4, cause="host"),
        sharer("d"),
    )
    found = {labels["cause"]: value for _, labels, value in series(current, 0, "nearfar_affected")}
    assert found == {"quota": 2, "cpus": 0, "neighbours": 0, "host": 1, "threads": 0, "memory": 0}
    assert series(crowded(), 0, "nearfar_affected") == []


def test_without_psi_no_count_says_that_nobody_waits():
    current = status(sharer("a", cpu_wait=None, cause="quota"))
    found = {labels["cause"]: value for _, labels, value in series(current, 0, "nearfar_affected")}
    assert found == {"quota": 1, "memory": 0}


def test_a_large_node_is_written_in_small_parts_that_make_one_document():
    parts = list(Metrics().render_in_parts(crowded(), 500))
    assert max(part.count(b"\n") for part in parts) == SAMPLES_A_PART + 2
    lines = b"".join(parts).splitlines()
    assert len(set(lines)) == len(lines)
    assert sum(line.startswith(b"nearfar_container_info{") for line in lines) == 500
