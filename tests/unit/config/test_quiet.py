"""What a pod's annotations get of quiet CPUs and CPU classes."""

import pytest

from agent.config.load import ConfigError
from agent.config.model import CpuClass
from agent.demand.quiet import grant_quiet
from agent.engine.engine import Engine
from agent.rules.compile import compile_pod
from agent.workload.from_nri import read_container, read_pod
from agent.workload.model import PodInfo
from tests.support.kubelet import make_container, make_pod
from tests.support.settings import settings_from_text
from topology.synthetic import synthetic_machine

SETTINGS = """quiet: {default: processes, allowed: interrupts}
liftQuota: false
cpuClasses:
  fast: {namespaces: ['trade-*'], resumeLatencyMicroseconds: 5, governor: performance}
"""


def grant(annotations, namespace="trade-eu", exclusive=True, **more):
    rules = compile_pod(annotations).for_container("db")
    granted = grant_quiet(rules, namespace, settings_from_text(SETTINGS), exclusive=exclusive, **more)
    return granted._replace(warnings=" ".join((*rules.warnings, *granted.warnings)))


@pytest.mark.parametrize(
    ("annotations", "asked", "level"),
    [
        ({}, "processes", "processes"),
        ({"nearfar/quiet": "none"}, "none", "none"),
        ({"nearfar/quiet": "db: full"}, "full", "interrupts"),
        ({"quiet.nearfar/container.web": "full"}, "processes", "processes"),
        ({"cpu-load-balancing.crio.io": "true"}, "full", "interrupts"),
        ({"irq-load-balancing.crio.io": "disable"}, "interrupts", "interrupts"),
        (
            {"irq-load-balancing.crio.io": "disable", "irq-load-balancing.crio.io/db": "enable"},
            *["processes"] * 2,
        ),
        ({"irq-affinity.resource-policy.nri.io": "mask: ['*']"}, "interrupts", "interrupts"),
    ],
)
def test_the_level(annotations, asked, level):
    granted = grant(annotations)
    assert (granted.asked, granted.level, bool(granted.warnings)) == (asked, level, asked != level)


@pytest.mark.parametrize(
    ("annotations", "options", "words"),
    [
        ({"cpu-class.nearfar": "fsat"}, {}, 'there is no CPU class "fsat"; did you mean "fast"?'),
        ({"cpu-class.nearfar": "fast"}, {"namespace": "shop"}, 'is not open to the namespace "shop"'),
        ({"cpu-class.nearfar": "fast"}, {"exclusive": False}, "cpu-class has no effect without exclusive"),
        ({"cpu-c-states.crio.io": "disable"}, {"namespace": "shop"}, "cpu-c-states.crio.io has no effect"),
        ({"cpu-c-states.crio.io": "max_latency:0"}, {}, "cpu-c-states.crio.io: the value must be enable,"),
        ({"cpu-freq-governor.crio.io": "powersave"}, {}, "cpu-freq-governor.crio.io has no effect"),
        ({"cpu-freq-governor.crio.io": "../x"}, {}, "must be a governor's name"),
        ({"cpu-quota.crio.io": "disable"}, {}, "because liftQuota is false"),
        ({"cpu-shared.crio.io/db": "enable"}, {}, "cpu-shared.crio.io has no effect"),
    ],
)
def test_what_has_no_effect_is_said(annotations, options, words):
    granted = grant(annotations, **options)
    assert granted.cpu_class is None
    assert words in granted.warnings


def test_crios_values_count_within_the_classes_of_the_namespace_but_not_under_crio():
    annotations = {"cpu-c-states.crio.io": "disable", "cpu-freq-governor.crio.io": "performance"}
    assert grant(annotations).cpu_class == CpuClass(resume_latency_microseconds=5, governor="performance")
    assert "gets 5 microseconds" in grant(annotations).warnings
    assert grant(annotations, under_crio=True) == grant({})


def test_a_class_with_its_frequencies_the_wrong_way_round_is_refused():
    with pytest.raises(ConfigError, match="minFrequencyMHz, 3000, is above maxFrequencyMHz, 2000"):
        settings_from_text("cpuClasses: {a: {minFrequencyMHz: 3000, maxFrequencyMHz: 2000}}")


def test_a_plan_warns_too():
    pod = make_pod("shop", cpu=1000, annotations={"cpu-class.resource-policy.nri.io": "turbo"})
    machine = synthetic_machine("sockets=1,cores=4")
    engine = Engine(machine, settings_from_text(""))
    engine.create(read_container(make_container(pod, cpu=1000), read_pod(pod, PodInfo()), 1 << 30), 0.0)
    assert engine.report().containers[0].warnings == ('there is no CPU class "turbo"',)
