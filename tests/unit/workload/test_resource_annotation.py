import json

import pytest

from agent.workload.model import Resources
from agent.workload.resource_annotation import read_override

RECORDED = json.dumps(
    {
        "initContainers": {"setup": {}},
        "containers": {"db": {"requests": {"cpu": "200m"}, "limits": {"cpu": "1", "memory": "1Ki"}}},
    }
)


@pytest.mark.parametrize("key", ["noderesource.dev/resources", "intel.com/resources"])
def test_resources_by_container(key):
    assert read_override({key: RECORDED}) == (
        {"setup": Resources(), "db": Resources(200, 1000, 1024, 1024)},
        (),
    )


def test_the_newer_key_wins_and_neither_is_needed():
    both = {"intel.com/resources": RECORDED, "noderesource.dev/resources": "{}"}
    assert read_override(both) == read_override({}) == ({}, ())


@pytest.mark.parametrize(
    ("text", "cause"),
    [(RECORDED.replace("200m", "x"), "not a quantity"), ("[" * 9999, "nested too deeply")],
    ids=["quantity", "depth"],
)
def test_a_malformed_annotation_is_left_out_with_a_warning(text, cause):
    resources, (warning,) = read_override({"intel.com/resources": text})
    assert resources == {}
    assert warning.startswith("intel.com/resources, line 1: ")
    assert cause in warning
