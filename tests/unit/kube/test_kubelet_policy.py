import json

import pytest

from agent.kube.kubelet_policy import static_managers

STATIC = '{"policyName":"static","defaultCpuSet":"0-3","checksum":1}'


@pytest.mark.parametrize(
    ("cpu", "memory", "who"),
    [
        pytest.param(STATIC, '{"policyName":"None"}', "CPU manager has", id="CPU"),
        pytest.param(None, '{"policyName":"Static"}', "memory manager has", id="memory"),
        pytest.param(STATIC, '{"policyName":"Static"}', "CPU and memory managers have", id="both"),
        pytest.param(json.dumps({"data": STATIC}), None, "CPU manager has", id="wrapped checkpoint"),
        pytest.param('{"policyName":"none"}', '{"policyName":"None"}', None, id="neither"),
        pytest.param(None, None, None, id="no kubelet"),
        pytest.param("", '{"data":3}', None, id="empty and odd"),
        pytest.param("[" * 100_000, '{"policyName":[]}', None, id="damaged"),
    ],
)
def test_static_managers_are_named(tmp_path, cpu, memory, who):
    for name, text in {"cpu_manager_state": cpu, "memory_manager_state": memory}.items():
        if text is not None:
            (tmp_path / name).write_text(text)
    expected = who and f"the kubelet's {who} the static policy, so the kubelet sets cpusets itself"
    assert static_managers(tmp_path) == expected
