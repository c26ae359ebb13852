"""Requests to a running agent, over its status socket."""

import http.client
import socket
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import msgspec

from agent.cli.errors import UnusableInput

READ_SECONDS = 30.0
ACTION_SECONDS = 300.0

Answer = TypeVar("Answer")


class NotFound(UnusableInput):
    """The agent knows of no such thing."""


class _Failure(msgspec.Struct):
    error: str


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: Path, timeout: float) -> None:
        super().__init__("localhost", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(str(self._path))


def get(path: Path, route: str, shape: type[Answer]) -> Answer:
    return _ask(path, "GET", route, shape, READ_SECONDS)


def post(path: Path, route: str, shape: type[Answer]) -> Answer:
    return _ask(path, "POST", route, shape, ACTION_SECONDS)


def _ask(path: Path, method: str, route: str, shape: type[Answer], seconds: float) -> Answer:
    try:
        with closing(_UnixConnection(path, seconds)) as connection:
            connection.request(method, route)
            with connection.getresponse() as response:
                status, body = response.status, response.read()
        if status == http.HTTPStatus.OK:
            return msgspec.json.decode(body, type=shape)
        message = msgspec.json.decode(body, type=_Failure).error
    except OSError as error:
        raise UnusableInput(f"{path}: {_cause(error, seconds)}") from error
    except (http.client.HTTPException, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UnusableInput(
            f"{path}: cannot read the answer ({str(error)[:100]}); "
            "is this the status socket, and the agent of the same version?"
        ) from error
    raise NotFound(message) if status == http.HTTPStatus.NOT_FOUND else UnusableInput(message)


def _cause(error: OSError, seconds: float) -> str:
    match error:
        case FileNotFoundError() | ConnectionRefusedError():
            return (
                "no agent is listening here. Run this on the node or in the agent's pod (kubectl exec), "
                "or name the socket with --status-socket"
            )
        case PermissionError():
            return "permission denied; only the agent's own user, normally root, may use this socket"
        case TimeoutError():
            return f"the agent did not answer within {seconds:g} s"
        case ConnectionError():
            return "the connection closed before the answer came"
    return error.strerror or str(error)
