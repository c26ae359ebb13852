"""The Python names that the user docs show. Every other name may move or go."""

from dataclasses import fields

from agent.engine.profiles import ZoneView
from agent.workload.model import Container, Pod, Resources
from topology.synthetic import synthetic_machine
from topology.synthetic_sysfs import write_sysfs


def names(kind):
    return {field.name for field in fields(kind)}


def test_a_filter_or_scorer_gets_the_documented_fields():
    assert names(Container) >= {"name", "pod", "resources"}
    assert names(Pod) >= {"name", "namespace", "labels", "qos"}
    assert names(Resources) >= {"cpu_request", "cpu_limit", "memory_request", "memory_limit"}
    assert names(ZoneView) >= {
        *("name", "cpus", "labels", "cpu_load", "memory_load", "containers", "replicas", "caches"),
        *("whole_cores", "cache_fill", "zone_fill", "huge_page_load", "measured_load", "measured_wait"),
    }


def test_a_synthetic_machine_can_be_written_as_sysfs(tmp_path):
    write_sysfs(synthetic_machine("2x2x4x2"), tmp_path / "sys")
    assert (tmp_path / "sys/devices/system/cpu/online").read_text().strip() == "0-31"
