"""Finds the Kubernetes objects in files, folders and standard input."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from agent.documents.files import parse_file, read_text
from agent.documents.node import DocumentError, Node
from agent.text import printable

STANDARD_INPUT = "standard input"
_KIND = re.compile(r"[A-Za-z][A-Za-z0-9-]*")
_SUFFIXES = (".yaml", ".yml", ".json")


class ManifestError(Exception):
    """A manifest cannot be used. The message names the file, the line and the cause."""


class Remark(NamedTuple):
    """Something in a file that is worth a warning."""

    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return printable(f"{self.file}, line {self.line}: {self.cause}")


class KubeObject(NamedTuple):
    file: str
    node: Node
    api_version: str
    kind: str
    namespace: str
    name: str
    """Empty if it has none."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def remark(self, node: Node, cause: str) -> Remark:
        return Remark(self.file, node.key_line, cause)


@contextmanager
def located(file: str) -> Iterator[None]:
    try:
        yield
    except DocumentError as error:
        raise ManifestError(str(Remark(file, error.line, error.cause))) from None
    except OSError as error:
        raise ManifestError(printable(f"{error.filename or file}: {error.strerror}")) from None


@contextmanager
def noting(errors: list[ManifestError], file: str) -> Iterator[None]:
    """Note what makes a file or an object unusable, and go on to the next."""
    try:
        with located(file):
            yield
    except ManifestError as error:
        errors.append(error)


def read_objects(
    paths: Sequence[str],
    remarks: list[Remark],
    skipped: list[Remark],
    errors: list[ManifestError],
    namespace: str,
) -> list[KubeObject]:
    """Return the objects in order. Documents that are not objects at all are noted in `skipped`."""
    objects: list[KubeObject] = []
    for path in dict.fromkeys(found for given in paths for found in _files_of(given, errors)):
        file = STANDARD_INPUT if path == "-" else path
        with noting(errors, file):
            for document in _documents_of(path, file, remarks):
                with noting(errors, file):
                    objects += _objects_in(document, file, skipped, namespace)
    if not objects and not errors:
        names = ", ".join(STANDARD_INPUT if path == "-" else path for path in paths)
        cause = str(skipped.pop(0)) if skipped else printable(f"{names}: no Kubernetes objects found")
        errors.append(ManifestError(cause))
    return objects


def _files_of(path: str, errors: list[ManifestError]) -> Iterator[str]:
    if path == "-" or not os.path.isdir(path):
        yield path
        return
    with noting(errors, path):
        for entry in sorted(Path(path).iterdir()):
            if entry.name.startswith("."):
                continue
            if entry.is_dir() and not entry.is_symlink():
                yield from _files_of(str(entry), errors)
            elif entry.suffix.lower() in _SUFFIXES and entry.is_file():
                yield str(entry)


def _documents_of(path: str, file: str, remarks: list[Remark]) -> list[Node]:
    if path == "-":
        text = read_text(sys.stdin.buffer)
    else:
        with open(path, "rb") as stream:
            text = read_text(stream)
    # Charts often repeat a label, and kubectl lets the last one win.
    return parse_file(
        text, lambda error: remarks.append(Remark(file, error.line, f"{error.cause}; the last wins"))
    )


def _objects_in(
    node: Node, file: str, skipped: list[Remark], namespace: str, implied: tuple[str, str] = ("", "")
) -> Iterator[KubeObject]:
    if isinstance(node.value, list):
        for item in node.value:
            yield from _objects_in(item, file, skipped, namespace)
        return
    fields = node.value if isinstance(node.value, dict) else {}
    kind = node.at("kind").text_or(implied[1]) if fields else ""
    if not kind:
        if any(key.lower() in ("metadata", "spec") for key in fields):
            raise node.error('the object lacks the field "kind"')
        skipped.append(Remark(file, node.line, "this is not a Kubernetes object"))
        return
    if not _KIND.fullmatch(kind):
        raise node.at("kind").must_be("one word, such as Pod")
    api_version = node.at("apiVersion").text_or(implied[0])
    if kind.endswith("List") and "items" in fields:
        for item in fields["items"].items():
            yield from _objects_in(item, file, skipped, namespace, (api_version, kind.removesuffix("List")))
        return
    metadata = node.at("metadata")
    namespace = metadata.at("namespace").text_or(namespace)
    yield KubeObject(file, node, api_version, kind, namespace, metadata.at("name").text_or(""))
