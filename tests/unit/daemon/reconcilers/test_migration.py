"""The writes by which a running container loses memory nodes."""

from types import SimpleNamespace

import pytest

from agent.daemon.reconcilers.cpuset.migration import Migration
from tests.support.kubelet import GIB, MIB
from topology.cpuset import format_list, parse_list


def route(held, wanted, nearest, pages, available=GIB):
    migration = Migration(
        wanted=parse_list(wanted),
        nearest=parse_list(nearest),
        memory_limit=400 * MIB,
        most_moved=256 * MIB,
        floors=dict.fromkeys(range(4), 100 * MIB),
        read_available=lambda nodes: dict.fromkeys(nodes, available),
    )
    cgroup = SimpleNamespace(memory_by_node=lambda: pages)
    return [format_list(each) for each in migration.route(cgroup, parse_list(held))]


@pytest.mark.parametrize(
    ("held", "wanted", "nearest", "pages", "expected"),
    [
        pytest.param("1", "2", "2", {1: MIB}, ["2"], id="one for one"),
        pytest.param("1", "2-3", "2", {1: MIB}, ["2-3"], id="first to first"),
        pytest.param("0-1", "2-3", "2", {1: MIB}, ["0-3", "1-3", "2-3"], id="second to first"),
        pytest.param("1", "2-3", "3", {1: MIB}, ["3", "2-3"], id="first to second"),
    ],
)
def test_pages_arrive_on_the_nearest_node(held, wanted, nearest, pages, expected):
    assert route(held, wanted, nearest, pages) == expected


@pytest.mark.parametrize(("available", "expected"), [(500 * MIB, ["2"]), (499 * MIB, [])])
def test_the_new_nodes_must_hold_its_whole_limit_above_their_floor(available, expected):
    assert route("1", "2", "2", {1: MIB}, available) == expected


def test_only_the_pages_that_would_move_count_against_the_limit():
    assert route("1-2", "2", "2", {1: 10 * MIB, 2: 300 * MIB}) == ["2"]
    assert route("1-2", "2", "2", {1: 300 * MIB, 2: 10 * MIB}) == []
