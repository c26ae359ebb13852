"""Keeps of each Node object what Kubernetes' filters look at."""

import msgspec
import structlog

from agent.documents.node import DocumentError
from agent.scheduler.node_fit.nodes import NodeFacts, read_node

log = structlog.get_logger()


class NodeStore:
    def __init__(self) -> None:
        self.by_name: dict[str, NodeFacts] = {}

    def put(self, key: str, item: msgspec.Raw) -> None:
        try:
            self.by_name[key] = read_node(item)
        except DocumentError as error:
            log.warning("a Node cannot be read", node=key, cause=error.cause)
            self.drop(key)

    def drop(self, key: str) -> None:
        self.by_name.pop(key, None)
