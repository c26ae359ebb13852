"""Volumes that are made for a pod's node, by a stand-in provisioner that waits for the test."""

from tests.cluster.api import name_of, uid_of
from tests.cluster.manifests import HOSTNAME, NAMESPACE, deployment

_DRIVER = "slow.example.com"
_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "slow"},
    "provisioner": _DRIVER,
    "volumeBindingMode": "WaitForFirstConsumer",
}
_SIZE = {"storage": "1Gi"}
_VOLUME = {"storageClassName": name_of(_CLASS), "accessModes": ["ReadWriteOnce"]}
_CLAIMS = f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"


def stateful_set(template, replicas):
    """Each pod has a slow volume, and none waits for another."""
    item = deployment(template, replicas) | {"kind": "StatefulSet"}
    claim = {"metadata": {"name": "data"}, "spec": _VOLUME | {"resources": {"requests": _SIZE}}}
    item["spec"] |= {"podManagementPolicy": "Parallel", "volumeClaimTemplates": [claim]}
    return item


class Provisioner:
    def __init__(self, client):
        self._client = client

    async def install(self):
        await self._client.create(_CLASS)

    async def asked(self, count):
        """Wait until the scheduler has chosen a node for this many claims, and return them."""

        async def chosen():
            claims = (await self._client.request("GET", _CLAIMS))["items"]
            claims = [x for x in claims if _SELECTED_NODE in x["metadata"].get("annotations", {})]
            return len(claims) == count and claims

        return await self._client.until(chosen, f"{count} claims have a node")

    async def provide(self, claims):
        for claim in claims:
            await self._client.create(_volume_for(claim))


def _volume_for(claim):
    node = {"key": HOSTNAME, "operator": "In", "values": [claim["metadata"]["annotations"][_SELECTED_NODE]]}
    spec = {
        "capacity": _SIZE,
        "claimRef": {"namespace": NAMESPACE, "name": name_of(claim), "uid": uid_of(claim)},
        "csi": {"driver": _DRIVER, "volumeHandle": uid_of(claim)},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [node]}]}},
    }
    metadata = {"name": f"pvc-{uid_of(claim)}"}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": _VOLUME | spec}
