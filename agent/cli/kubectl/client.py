"""Runs kubectl, so that every way of logging in to a cluster works."""

import codecs
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
import msgspec

from agent.cli.errors import UnusableInput
from agent.kube.objects import ObjectList

F = TypeVar("F", bound=Callable[..., Any])

PLACEMENTS = "nodeplacements.nearfar.internal"
_FLAGS = "nearfar.kubectl_flags"
_SHOWN = {
    "--namespace -n": "The namespace of a pod, or of objects that name none.",
    "--context": "As for kubectl. Its other connection flags work too.",
    "--kubeconfig": "As for kubectl.",
}
_WITH_VALUE = (
    *("--as", "--as-group", "--as-uid", "--as-user-extra", "--cache-dir", "--certificate-authority"),
    *("--client-certificate", "--client-key", "--cluster", "--kuberc", "--password", "--request-timeout"),
    *("--server -s", "--tls-server-name", "--token", "--user", "--username", "--v -v"),
)
_SWITCHES = ("--disable-compression", "--insecure-skip-tls-verify", "--match-server-version")


class Forbidden(UnusableInput):
    """The user lacks a right."""


def connection_options(command: F) -> F:
    """Accept kubectl's flags. Those before the subcommand and those after it add up."""
    for names in (*_WITH_VALUE, *reversed(_SHOWN)):
        shown = {"help": _SHOWN.get(names), "hidden": names not in _SHOWN}
        command = _passed_on(names, multiple=True, **shown)(command)
    for name in _SWITCHES:
        command = _passed_on(name, is_flag=True, hidden=True)(command)
    return command


def _passed_on(names: str, **details: Any) -> Callable[[F], F]:
    def note(ctx: click.Context, _: click.Parameter, given: bool | Sequence[str]) -> None:
        values = ["true"] * given if isinstance(given, bool) else given
        ctx.meta.setdefault(_FLAGS, []).extend(f"{names.split()[0]}={value}" for value in values)

    return click.option(*names.split(), expose_value=False, callback=note, **details)


def with_plain_switches(arguments: Sequence[str]) -> list[str]:
    """kubectl's switches may be written as --switch=true, which click does not read."""
    off = {f"{name}=false" for name in _SWITCHES}
    on = {f"{name}=true": name for name in _SWITCHES}
    return [on.get(x, x) for x in arguments if x not in off]


class Kubectl:
    def __init__(self) -> None:
        self._flags: list[str] = click.get_current_context().meta.get(_FLAGS, [])

    def items(self, resource: str, *selectors: str) -> list[msgspec.Raw]:
        answer = self._get(f"list {resource}", resource, *selectors)
        return decoded(answer, ObjectList, f"list of {resource}").items or []

    def get(self, resource: str, name: str, *options: str) -> bytes | None:
        """Return None if there is no such object."""
        if not name or name.startswith("-"):
            raise click.UsageError(f"{name!r} is not a name.")
        return self._get(f"get {resource}", resource, name, "--ignore-not-found", *options).strip() or None

    def namespace(self) -> str:
        given = [x.partition("=")[2] for x in self._flags if x.startswith("--namespace=")]
        if given and given[-1]:
            return given[-1]
        # This fails where there is no kubeconfig, as with --server.
        arguments = ["config", "view", "--minify", "--output=jsonpath={.contexts[0].context.namespace}"]
        status, answer, _ = self._run(arguments, quiet=True)
        return ("" if status else answer.decode(errors="replace").strip()) or "default"

    def _get(self, right: str, *arguments: str) -> bytes:
        # `get --raw` is faster, but drops the path of a server behind a proxy, and may then reach another.
        status, answer, complaint = self._run(["get", *arguments, "--output=json"])
        if not status:
            return answer
        if "(Forbidden)" in complaint:
            raise Forbidden(f"you need the right to {right}")
        if arguments[0] == PLACEMENTS and "doesn't have a resource type" in complaint:
            raise UnusableInput(
                f"the cluster has no definition of {PLACEMENTS}; install the chart's CRD, "
                "and set kubernetes.nodePlacement to true in the agents' configuration"
            )
        raise UnusableInput(f"kubectl could not {right}")

    def _run(self, arguments: Sequence[str], *, quiet: bool = False) -> tuple[int, bytes, str]:
        """What kubectl says is passed on as it comes, since it may be a request to log in."""
        with tempfile.TemporaryFile() as answer:
            try:
                process = subprocess.Popen(
                    ["kubectl", *self._flags, *arguments], stdout=answer, stderr=subprocess.PIPE
                )
            except OSError as error:
                cause = "it is not on the PATH" if isinstance(error, FileNotFoundError) else error.strerror
                raise UnusableInput(f"cannot run kubectl: {cause}") from error
            said, decode = "", codecs.getincrementaldecoder("utf-8")("replace").decode
            with process:
                assert process.stderr
                while chunk := os.read(process.stderr.fileno(), 4096):
                    said += (text := decode(chunk))
                    if not quiet:
                        click.echo(text, nl=False, err=True)
            answer.seek(0)
            return process.returncode, answer.read(), said


Shape = TypeVar("Shape")


def decoded(answer: bytes | msgspec.Raw, shape: type[Shape], what: str) -> Shape:
    try:
        return msgspec.json.decode(answer, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnusableInput(f"cannot read kubectl's {what}: {error}") from error
