import pytest

from tests.support.node import Node, burstable, placement


@pytest.mark.parametrize(
    ("operator", "own", "taints", "tolerated"),
    [
        ("Gt", "900", "1000", True),
        ("Gt", "900", "900", False),
        ("Gt", "900", "95", False),
        ("Gt", "-1", "0", True),
        ("Lt", 10, "9", True),
        ("Lt", "10", "10", False),
        ("Lt", "10", "09", False),
        ("Lt", "10", "", False),
        ("Gt", "10", "high", False),
        ("Gt", "10", str(2**63), False),
    ],
)
def test_gt_and_lt_compare_the_taints_value_with_their_own(operator, own, taints, tolerated):
    taint = {"key": "grade", "value": taints, "effect": "NoSchedule"}
    node = Node(zones=[{"zone": "socket/1", "taints": [taint]}])
    for key, sockets in (("grade", {0, 1} if tolerated else {0}), ("other", {0})):
        node.add(key, burstable(), placement(tolerations=[{"key": key, "operator": operator, "value": own}]))
        assert node.zones(key, "socket") == sockets
