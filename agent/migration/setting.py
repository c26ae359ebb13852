"""One setting of another program. It knows whether a translation took it, so none is lost in silence."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

from agent.documents.node import DocumentError, Node
from agent.rules.preference_values import BOOLEANS
from agent.text import shortened

_Value = TypeVar("_Value")


class MigrationError(Exception):
    """A file cannot be used. The message names the place and the cause."""


class Setting:
    def __init__(self, node: Node, file: str, path: str = "") -> None:
        self.node, self.file, self.path = node, file, path
        self._children: dict[int, Setting] = {}
        self._taken = False

    def __bool__(self) -> bool:
        return not self.node.is_null

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.node.key_line}" + f": {self.path}" * bool(self.path)

    def _child(self, node: Node, step: str) -> "Setting":
        return self._children.setdefault(id(node), Setting(node, self.file, (self.path + step).lstrip(".")))

    def _checked(self, read: Callable[[Node], _Value]) -> _Value:
        try:
            return read(self.node)
        except DocumentError as error:
            raise MigrationError(f"{self.file}, {error}") from None
        except ValueError as error:
            raise MigrationError(f"{self.place}: {error}") from None

    def entries(self) -> dict[str, "Setting"]:
        return {key: self._child(x, f".{shortened(key)}") for key, x in self._checked(Node.entries).items()}

    def items(self) -> list["Setting"]:
        return [self._child(node, f"[{index}]") for index, node in enumerate(self._checked(Node.items))]

    def at(self, *path: str) -> "Setting":
        """Keys match in any case, as they do in the programs' own Go code."""
        if not path:
            return self
        found = [child for key, child in self.entries().items() if key.lower() == path[0].lower()]
        missing = Setting(Node("", self.node.key_line), self.file, f"{self.path}.{path[0]}".lstrip("."))
        return (found[-1] if found else missing).at(*path[1:])

    def take(self) -> "Setting":
        """Count it, and all below it, as dealt with."""
        self._taken = True
        return self

    def read(self, convert: Callable[[str], _Value]) -> _Value:
        """`convert` may raise ValueError."""
        return self.take()._checked(lambda node: convert(node.text()))

    def text(self, default: str = "") -> str:
        return self.take()._checked(lambda node: node.text_or(default))

    def texts(self) -> list[str]:
        return [item.text() for item in self.take().items()]

    def choice(self, words: Collection[str], default: str) -> str:
        return self._checked(lambda node: node.choice(words)) if self.text() else default

    def flag(self, default: bool = False) -> bool:
        if not (text := self.text()):
            return default
        return BOOLEANS[text] if text in BOOLEANS else self._checked(Node.boolean)

    def _is_touched(self) -> bool:
        return self._taken or any(child._is_touched() for child in self._children.values())

    def left_over(self) -> Iterator["Setting"]:
        """Yield the widest settings of which nothing was taken."""
        if self._taken or not self or self.node.value in ([], {}):
            return
        if self.path and not self._is_touched():
            yield self
            return
        children = self.items() if isinstance(self.node.value, list) else self.entries().values()
        for child in children:
            yield from child.left_over()
