"""The strategy `contention`, against a model of how containers share CPUs."""

from itertools import pairwise

import pytest

from agent.config.load import ConfigError
from agent.engine.outcomes import Use
from tests.support.cpu_sharing import share_cpus
from tests.support.node import LAB, Node, best_effort, burstable, guaranteed, near, placement
from tests.support.settings import settings_from_text

ON = {"contention": {"enabled": True}}
ELSEWHERE = [
    {"zone": f"numa/{index}", "taints": [{"key": "k", "effect": "NoSchedule"}]} for index in (0, 2, 3)
]


class LoadedNode(Node):
    """Containers are added to numa/1, until `open` lets them use the other nodes."""

    def __init__(self, strategies=None, rebalancer=None, **config):
        rebalancer = {"strategies": ON | (strategies or {}), **(rebalancer or {})}
        self.config = {"sharedLevel": "numa", "rebalancer": rebalancer} | config
        super().__init__(LAB, zones=ELSEWHERE, **self.config)
        self.demands = {}
        self.extra_wait = lambda name: 0.0

    def busy(self, name, demand, size=None, annotations=None, **pod):
        self.demands[name] = demand
        self.add(name, size, annotations, **pod)
        return self

    def open(self):
        self.reconfigure(**self.config)
        assert self.settle() == []
        return self

    def use(self):
        shares = share_cpus({x: (self.engine.assignment(x).cpus, self.demands[x]) for x in self.demands})
        return {x: Use(round(1000 * cpu), 0, wait + self.extra_wait(x)) for x, (cpu, wait) in shares.items()}

    def run(self, intervals):
        moves = []
        for _ in range(intervals):
            self.engine.observe(self.use())
            moves += self.settle(10)
        return moves

    def moved(self, intervals=30):
        return [move.pod for move in self.run(intervals)]


def pair(victim=None, hog=None, **config):
    node = LoadedNode(**config)
    node.busy("victim", 4, **{"priority": 10} | (victim or {}))
    return node.busy("hog", 4, **{"priority": 0} | (hog or {})).open()


@pytest.mark.parametrize(
    "config",
    [{}, {"defaultProfile": "pack"}, {"sharedLevel": "l3"}, {"sharedLevel": "machine"}],
    ids=["numa", "pack", "l3", "within"],
)
def test_a_lasting_wait_moves_the_lower_priority_once(config):
    rule = {"annotations": placement(within="numa")} if "machine" in config.values() else {}
    node = pair(rule, rule, **config)
    assert node.use()["victim"].wait == pytest.approx(0.5, abs=0.01) and node.run(3) == []
    (move,) = node.run(1)
    assert (move.pod, move.strategy, move.before) == ("hog", "contention", "4-7")
    assert move.reason.startswith(
        "default/victim/main waited 50% of the time for the CPUs that they shared in numa/1"
    )
    assert move.reason.endswith("where the measured load is lower")
    assert node.use()["victim"].wait == 0 and node.run(100) == []


def test_it_is_off_by_default():
    node = pair(strategies={"contention": {}})
    assert node.moved() == [] and not node.rebalancer.wants_measurements


def test_it_cannot_be_on_without_measurements():
    with pytest.raises(ConfigError, match="contention needs measurements"):
        settings_from_text(
            "measure: {intervalSeconds: 0}\nrebalancer: {strategies: {contention: {enabled: true}}}"
        )


def test_short_bursts_move_nobody_and_wake_nothing():
    node = pair()
    for demand in (4, 4, 0) * 10:
        node.demands["hog"] = demand
        node.engine.observe(node.use())
        assert not node.rebalancer.wants_measurements and not node.rebalancer.step(node.now)


@pytest.mark.parametrize(
    ("victim", "hog", "moved"),
    [
        pytest.param({}, {"annotations": {"nearfar/movable": "false"}}, ["victim"], id="immovable"),
        pytest.param({}, {"owner": "DaemonSet/a"}, ["victim"], id="left out"),
        pytest.param({}, {"annotations": placement(nodeName="numa/1")}, ["victim"], id="a hard rule"),
        pytest.param({}, {"annotations": near(victim=1)}, [], id="a soft rule"),
        pytest.param({}, {"priority": 20}, ["victim"], id="higher priority"),
        pytest.param({"priority": 0}, {"size": best_effort()}, ["hog"], id="lower class"),
        pytest.param({"priority": 0, "size": burstable(2)}, {}, ["hog"], id="beyond its request"),
        pytest.param({}, {"namespace": "shop"}, ["hog"], id="another tenant that waits too"),
    ],
)
def test_who_moves(victim, hog, moved):
    assert pair(victim, hog).moved() == moved


def test_the_budget_holds_it_back():
    assert pair(rebalancer={"movesPerMinute": 0}).moved() == []


@pytest.mark.parametrize(
    ("namespace", "priority", "moved"),
    [("shop", 1000, []), ("default", 0, ["other"]), ("kube-system", 0, ["other"]), ("default", -1, [])],
)
def test_a_tenant_that_makes_itself_wait_moves_no_other_tenant(namespace, priority, moved):
    node = LoadedNode().busy("other", 2)
    node.busy("faker", 1, None, {"nearfar/movable": "false"}, namespace=namespace, priority=priority)
    node.extra_wait = lambda name: 0.5 * (name == "faker")
    assert node.open().moved() == moved


def test_an_idle_neighbour_is_not_blamed():
    node = LoadedNode().busy("idle", 0.01, priority=-5).busy("victim", 3, priority=10).busy("hog", 3).open()
    node.extra_wait = lambda name: -1.0 * (name == "idle")
    assert node.moved() == ["hog"]


def test_many_small_containers_are_spread_in_one_round():
    node = LoadedNode()
    for index in range(20):
        node.busy(f"web{index}", 0.4)
    assert len(node.open().run(4)) == 9
    assert node.run(50) == [] and max(x.wait for x in node.use().values()) < 0.1


def test_nobody_moves_on_a_node_that_is_overloaded_everywhere():
    node = pair()
    for index in (0, 2, 3):
        node.busy(f"resident{index}", 4, None, placement(nodeName=f"numa/{index}"))
    assert node.moved() == []
    node.demands["resident3"] = 0
    assert node.moved() == ["hog"] and node.zones("hog") == {3}


@pytest.mark.parametrize(("floating", "moved"), [(6, ["hog"]), (16, [])])
def test_floating_containers_give_way_unless_they_fill_the_node(floating, moved):
    rule = {"annotations": placement(within="numa")}
    node = pair(rule, rule, sharedLevel="machine").busy("floater", floating)
    assert node.moved() == moved and node.zones("floater") == {0, 1, 2, 3}


def test_a_wait_that_no_neighbour_with_a_home_explains_moves_nobody():
    node = LoadedNode(sharedLevel="machine")
    node.busy("homed", 1.5, None, placement(within="numa")).busy("idle", 0.02, None, placement(within="numa"))
    node.open().busy("exclusive", 2, guaranteed(2), {"nearfar/movable": "true"}).busy("floater", 3)
    node.extra_wait = lambda name: 0.4
    assert node.moved() == []


def test_a_useless_move_is_kept_and_the_pauses_double():
    node = LoadedNode().busy("victim", 1, None, {"nearfar/movable": "false"})
    for index in range(4):
        node.busy(f"other{index}", 0.7)
    node.extra_wait = lambda name: 0.5 * (name == "victim")
    node.demands["victim"] = 1.2
    moves = node.open().run(250)
    times = sorted({move.at for move in moves})
    assert len({move.pod for move in moves}) == len(moves)
    assert [round(b - a) for a, b in pairwise(times)] == [640, 1240]


def test_a_harmful_move_is_undone_and_not_repeated():
    node = pair({"annotations": {"nearfar/movable": "false"}})
    node.extra_wait = lambda name: 0.0 if node.zones("hog") == {1} else 0.8
    there, back = node.run(20)
    assert (back.before, back.after) == (there.after, there.before)
    assert back.reason.startswith("its move from numa/1 made waits longer")
    node.reconfigure(**node.config, liftQuota=False)
    assert node.run(40) == []
    later = [move.after for move in node.run(1000) if move.before == there.before]
    assert len({there.after, *later}) == 1 + len(later) <= 3


def test_the_interval_of_the_move_does_not_judge_it():
    node = pair(strategies={"contention": {"enabled": True, "samples": 1}})
    assert node.moved(2) == ["hog"]
    node.engine.observe({name: Use(2000, 0, 0.9) for name in node.demands})
    assert node.settle(10) == [] and node.run(20) == []


@pytest.mark.parametrize("restart", [False, True])
def test_other_strategies_do_not_move_it_back(restart):
    """By requests, the hog's new home is too full, and its old one the only one with room."""
    node = LoadedNode({"utilization": {"low": {"cpu": 30}, "high": {"cpu": 60}}})
    node.busy("victim", 4, priority=10).busy("hog", 4, burstable(0.9)).open()
    for index in (0, 2, 3):
        node.busy(f"idle{index}", 0, burstable(2), placement(nodeName=f"numa/{index}"))
    assert node.moved() == ["hog"]
    node.demands["hog"] = 0
    if restart:
        node.restart()
    assert node.moved() == []
    node.reconfigure(**node.config | {"rebalancer": {"strategies": {"utilization": {"high": {"cpu": 60}}}}})
    assert [(x.pod, x.strategy, x.after) for x in node.settle()] == [("hog", "utilization", "4-7")]


@pytest.mark.parametrize(("demand", "moved"), [(0, 1), (4, 0)])
def test_other_strategies_do_not_overload_a_home(demand, moved):
    node = LoadedNode().busy("web0", 1.5, owner="ReplicaSet/web").busy("web1", 1.5, owner="ReplicaSet/web")
    tolerant = [{"operator": "Exists"}]
    for index in (0, 2, 3):
        node.busy(f"resident{index}", demand, None, placement(nodeName=f"numa/{index}", tolerations=tolerant))
    node.run(2)
    node.reconfigure(**node.config)
    assert [move.strategy for move in node.run(10)] == ["duplicates"] * moved


def test_a_preview_shows_the_move_and_remembers_nothing():
    node = pair()
    for _ in range(4):
        node.engine.observe(node.use())
    preview = node.rebalancer.preview()
    preview.settle(node.now, until=node.now)
    assert [x.pod for x in preview.engine.report().moves] == ["hog"] == [x.pod for x in node.settle()]
