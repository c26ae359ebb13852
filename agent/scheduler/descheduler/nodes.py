"""Keeps of each Node object what Kubernetes' filters look at."""

import msgspec
import structlog

from agent.documents.node import DocumentError
from agent.scheduler.node_fit.nodes import NodeFacts, read_node
from agent.scheduler.protocol import Named

log = structlog.get_logger()


class NodeStore:
    def __init__(self) -> None:
        self.by_name: dict[str, NodeFacts] = {}

    def put(self, item: msgspec.Raw) -> None:
        try:
            node = read_node(item)
        except DocumentError as error:
            log.warning("a Node cannot be read", node=self.key_of(item), cause=error.cause)
            self.drop(self.key_of(item))
        else:
            self.by_name[node.name] = node

    def drop(self, key: str) -> None:
        self.by_name.pop(key, None)

    def keys(self) -> set[str]:
        return set(self.by_name)

    def key_of(self, item: msgspec.Raw) -> str:
        return msgspec.json.decode(item, type=Named).metadata.name
