"""The labels that the kubelet adds to what it asks the runtime to make."""

CONTAINER_NAME = "io.kubernetes.container.name"


def pod_labels(namespace: str, name: str, uid: str) -> dict[str, str]:
    return {
        "io.kubernetes.pod.name": name,
        "io.kubernetes.pod.namespace": namespace,
        "io.kubernetes.pod.uid": uid,
    }


def container_labels(namespace: str, pod: str, uid: str, name: str) -> dict[str, str]:
    return pod_labels(namespace, pod, uid) | {CONTAINER_NAME: name}


KEYS = frozenset(container_labels("", "", "", ""))
