"""While agents are upgraded one by one, the extender and kubectl read the objects of the older ones."""

import json

import msgspec
import pytest
from msgspec import structs

from agent.dry_run.published import PublishedNode
from agent.kube.node_placement import NodePlacement
from tests.unit.compatibility.test_upgrade import SNAPSHOTS

PUBLISHED = {name: snapshot for name, snapshot in SNAPSHOTS.items() if "nodePlacement" in snapshot}
each_node = pytest.mark.parametrize("snapshot", PUBLISHED.values(), ids=PUBLISHED)


def loaded(snapshot):
    return PublishedNode(msgspec.convert(snapshot["nodePlacement"], NodePlacement))


def stored_fields(value):
    return {field.encode_name: getattr(value, field.name) for field in structs.fields(value)}


def whole(pod):
    """Encoding would leave out the fields that have their defaults."""
    return stored_fields(pod) | {"containers": [stored_fields(each) for each in pod.containers]}


def only_fields_of(old, new):
    """Leave out of `new` the fields that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: only_fields_of(old[key], value) for key, value in new.items() if key in old}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(only_fields_of, old, new))
    return new


@each_node
def test_every_container_is_shown_where_its_agent_had_it(snapshot):
    report = msgspec.to_builtins(loaded(snapshot).report())
    shown = {f"{each['pod']}-{each['name']}": each for each in report["containers"]}
    assert shown.keys() == snapshot["placements"].keys()
    assert only_fields_of(snapshot["placements"], shown) == snapshot["placements"]


@each_node
def test_no_field_of_a_pod_is_lost_in_loading(snapshot):
    node = loaded(snapshot)
    written = [json.loads(bytes(each)) for each in node.placement.contents().pods]
    held = json.loads(
        msgspec.json.encode({uid: whole(pod) for uid, pod in node.node_copy.snapshot().items()})
    )
    assert only_fields_of(written, [held[uid] for uid in node.placement.pods]) == written
