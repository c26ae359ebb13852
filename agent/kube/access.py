"""Where the API server is and how to prove who we are: a service account, or a kubeconfig file."""

import base64
import binascii
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from agent.text import quoted

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_UNSUPPORTED = {"user": ("exec", "auth-provider", "username", "as"), "cluster": ("proxy-url",)}


class AccessError(Exception):
    """A kubeconfig that cannot be used. The message names the file and the cause."""


@dataclass(frozen=True, slots=True)
class Access:
    """Each credential is a file, which is read again because it may be rotated, or the bytes themselves."""

    server: str
    node: str
    authority: Path | bytes | None = None
    server_name: str | None = None
    verify: bool = True
    token: Path | bytes | None = field(default=None, repr=False)
    certificate: Path | bytes | None = None
    key: Path | bytes | None = field(default=None, repr=False)


def find_access(
    kubeconfig: Path | None,
    node_name: str | None,
    environ: Mapping[str, str] = os.environ,
    account: Path = SERVICE_ACCOUNT,
) -> Access | None:
    """Return None unless there is a kubeconfig, or this is a pod that was told its node's name."""
    node = node_name or environ.get("NODE_NAME")
    if kubeconfig is not None:
        if not node:
            raise AccessError("--kubeconfig needs this node's name: give --node-name or set NODE_NAME")
        return _read_kubeconfig(kubeconfig, node)
    host = environ.get("KUBERNETES_SERVICE_HOST")
    if not (node and host and os.path.exists(account / "token")):
        return None
    address = f"[{host}]" if ":" in host else host
    port = environ.get("KUBERNETES_SERVICE_PORT", "443")
    return Access(f"https://{address}:{port}", node, authority=account / "ca.crt", token=account / "token")


def _read_kubeconfig(path: Path, node: str) -> Access:
    try:
        return _current_access(yaml.safe_load(path.read_bytes()), path.parent, node)
    except OSError as error:
        raise AccessError(f"{path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise AccessError(f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML") from None
    except ValueError as error:
        raise AccessError(f"{path}: {error}") from error


def _current_access(config: object, folder: Path, node: str) -> Access:
    if not isinstance(config, dict) or not config.get("current-context"):
        raise ValueError("there is no current-context")
    context = _entry(config, "context", config["current-context"])
    cluster = _entry(config, "cluster", context.get("cluster"))
    user = _entry(config, "user", context["user"]) if context.get("user") else {}
    token = str(user["token"]).encode() if user.get("token") else None
    return Access(
        server=_server(cluster),
        node=node,
        authority=_material(cluster, "certificate-authority", folder),
        server_name=cluster.get("tls-server-name"),
        verify=cluster.get("insecure-skip-tls-verify") is not True,
        token=_material(user, "tokenFile", folder) or token,
        certificate=_material(user, "client-certificate", folder),
        key=_material(user, "client-key", folder),
    )


def _entry(config: dict[str, Any], kind: str, name: object) -> dict[str, Any]:
    entries = config.get(f"{kind}s")
    if not isinstance(entries, list):
        entries = []
    for entry in entries:
        if isinstance(entry, dict) and entry.get("name") == name and isinstance(entry.get(kind), dict):
            found: dict[str, Any] = entry[kind]
            for key in _UNSUPPORTED.get(kind, ()):
                if found.get(key):
                    advice = "use a token or a client certificate" if kind == "user" else "connect directly"
                    raise ValueError(f"{kind} {quoted(str(name))}: {key} is not supported; {advice}")
            return found
    raise ValueError(f"there is no {kind} named {quoted(str(name or ''))}")


def _server(cluster: dict[str, Any]) -> str:
    server = str(cluster.get("server", ""))
    parts = urlsplit(server)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"the server {quoted(server)} is not a URL like https://host:6443")
    return server.rstrip("/")


def _material(section: dict[str, Any], key: str, folder: Path) -> Path | bytes | None:
    if data := section.get(f"{key}-data"):
        try:
            return base64.b64decode("".join(str(data).split()), validate=True)
        except binascii.Error:
            raise ValueError(f"{key}-data is not base64") from None
    if not section.get(key):
        return None
    path = folder / str(section[key])
    if not os.access(path, os.R_OK):
        raise ValueError(f"{key}: {path} cannot be read")
    return path
