"""Checks of the container runtime, and of the agent's connection to it."""

import re
import shutil
import subprocess
from pathlib import Path

from agent.doctor.model import Finding, failure, ok, skipped, warning
from agent.doctor.sockets import probe
from agent.status.source import AgentState
from nri_proto.client import HOW_TO_ENABLE

Version = tuple[int, ...]

# The first release with this NRI protocol, and the first with NRI 0.6, the oldest that is tested.
_RELEASES: dict[str, tuple[Version, Version]] = {
    "containerd": ((1, 7), (1, 7, 16)),
    "cri-o": ((1, 26), (1, 30)),
}
# containerd 2.0.0 to 2.0.3 call themselves v2.
_OTHER_NAMES = {"v2": "containerd", "crio": "cri-o"}
_VERSION = re.compile(r"(?<!\S)v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?")
_PROGRAM_SECONDS = 20


def check_nri(path: Path) -> Finding:
    try:
        probe(path)
    except PermissionError:
        return failure(f"{path}: permission denied", "Run as root: the socket belongs to the runtime's user.")
    except ConnectionRefusedError:
        remedy = f"Start the runtime. If it is running, its NRI is off. {HOW_TO_ENABLE}."
        return failure(f"nothing is listening at {path}", remedy)
    except OSError as error:
        remedy = f"Enable NRI, or give its socket with --nri-socket. {HOW_TO_ENABLE}."
        return failure(f"{path}: {error.strerror or error}", remedy)
    return ok(f"the runtime is listening at {path}")


def check_version(agent: AgentState | None) -> Finding:
    """Judge the runtime that the agent is connected to or, failing that, the one that is installed."""
    told = agent.runtime if agent else ""
    text = told or _installed_runtime()
    if not text:
        return skipped("no agent has met the runtime, and neither containerd nor crio is on the PATH")
    word = text.split()[0].lower()
    name, match = _OTHER_NAMES.get(word, word), _VERSION.search(text)
    if name not in _RELEASES or not match:
        return warning(f"unknown runtime: {text[:80]}", "Try it with `apply: observe` first.")
    version = tuple(int(part or 0) for part in match.groups())
    found = f"{name} {_dotted(version)}" + ("" if told else " is installed")
    first, tested = _RELEASES[name]
    remedy = f"Upgrade to {name} {_dotted(tested)} or later."
    if version < first:
        return failure(f"{found}, and NRI plugins need {_dotted(first)}", remedy)
    if version < tested:
        return warning(f"{found}, whose NRI is older than any that nearfar is tested with", remedy)
    return ok(found)


def check_agent(agent: AgentState | None) -> Finding:
    if agent is None:
        return skipped("none is running")
    name = f"nearfar {agent.version}"
    if agent.released:
        return warning(f"{name} has released the node", "Run `nearfar release --undo` to place again.")
    if not agent.connected:
        return failure(f"{name} is not connected to the runtime", "Fix the nri check; its log has the cause.")
    if not agent.ready:
        remedy = "Check again shortly: the runtime first waits for any container that is being stopped."
        return warning(f"{name} is connected but not yet synchronized", remedy)
    if agent.config_rejected:
        return warning(f"{name} cannot use its configuration", "Correct it; `nearfar status` names the line.")
    if agent.leftover_pins:
        message = f"{name} places nothing, but has left containers pinned: {agent.leftover_pins}"
        return warning(message, "Set `apply: release`. If that does not help, `nearfar status` says why.")
    if agent.apply_reason:
        message = f"{name} has fallen back to `apply: {agent.apply}`: {agent.apply_reason}"
        return warning(message, "Fix the cgroup or kubelet check.")
    return ok(f"{name} is ready, with `apply: {agent.apply}`")


def _installed_runtime() -> str:
    for program in filter(None, map(shutil.which, ("crio", "containerd"))):
        try:
            output = subprocess.check_output(
                [program, "--version"], stderr=subprocess.DEVNULL, timeout=_PROGRAM_SECONDS
            )
        except (OSError, subprocess.SubprocessError):
            continue
        return output.decode(errors="replace").strip()
    return ""


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))
