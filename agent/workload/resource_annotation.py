"""The annotation in which the peers' admission webhook records a pod's exact resources."""

from collections.abc import Mapping

from agent.documents.node import DocumentError
from agent.rules.reading import Allowance, Finding, Reading
from agent.workload.model import Resources
from agent.workload.pod_resources import read_resources

OVERRIDE_KEYS = ("noderesource.dev/resources", "intel.com/resources")


def read_override(annotations: Mapping[str, str]) -> tuple[dict[str, Resources], tuple[str, ...]]:
    """Return resources by container name, init containers included, and warnings."""
    key = next((key for key in OVERRIDE_KEYS if key in annotations), None)
    if key is None:
        return {}, ()
    try:
        groups = Reading(key, Allowance()).document(annotations[key]).fields(("initContainers", "containers"))
        return {
            name: read_resources(node) for group in groups.values() for name, node in group.entries().items()
        }, ()
    except DocumentError as error:
        return {}, (Finding(key, error.line, error.cause).message,)
