"""The syntax of label keys, label values and zone names, and the labels that every CPU has."""

import re

from agent.documents.node import DocumentError
from agent.text import did_you_mean, quoted
from topology.arch import HOST_ARCH
from topology.machine import Level

KUBERNETES_KEYS = {
    "kubernetes.io/hostname": Level.NUMA.value,
    "topology.kubernetes.io/zone": Level.SOCKET.value,
    "failure-domain.beta.kubernetes.io/zone": Level.SOCKET.value,
    "topology.kubernetes.io/region": Level.MACHINE.value,
    "failure-domain.beta.kubernetes.io/region": Level.MACHINE.value,
}
BUILT_IN_KEYS = (*(level.value for level in Level), "core-type", "isolated")
OS_KEYS = ("kubernetes.io/os", "beta.kubernetes.io/os")
ARCH_KEYS = ("kubernetes.io/arch", "beta.kubernetes.io/arch")
PLATFORM_KEYS = (*OS_KEYS, *ARCH_KEYS)
"""Every CPU has these labels of its node. Unlike the built-in ones, a configuration may set them."""
KNOWN_KEYS = (*BUILT_IN_KEYS, *KUBERNETES_KEYS, *PLATFORM_KEYS)
"""All that a rule can name without a configuration."""

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
KEY_PATTERN = rf"(?:[a-z0-9](?:[a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_NAME}"
VALUE_PATTERN = f"(?:{_NAME})?"
ZONE_PATTERN = "machine|(?:{})/(?:0|[1-9][0-9]{{0,4}})".format(
    "|".join(level for level in Level if level is not Level.MACHINE)
)
_KEY, _VALUE, _ZONE = map(re.compile, (KEY_PATTERN, VALUE_PATTERN, ZONE_PATTERN))
_NAME_RULE = 'up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end'


def platform_labels(arch: str | None) -> dict[str, str]:
    """A machine that does not say what it is counts as the one that this runs on."""
    return dict.fromkeys(OS_KEYS, "linux") | dict.fromkeys(ARCH_KEYS, arch or HOST_ARCH)


def label_key(text: str, line: int) -> str:
    if not _KEY.fullmatch(text):
        raise DocumentError(line, f"{quoted(text)} is not a valid key: use {_NAME_RULE}, after any domain/")
    return text


def label_value(text: str, line: int) -> str:
    if not _VALUE.fullmatch(text):
        raise DocumentError(line, f"{quoted(text)} is not a valid value: use {_NAME_RULE}")
    return text


def zone_name(text: str, line: int) -> str:
    if not _ZONE.fullmatch(text):
        number = re.search(r"[0-9]{1,5}$", text)
        names = [
            f"{level}/{int(number[0]) if number else 0}" for level in Level if level is not Level.MACHINE
        ]
        guess = did_you_mean(text, ["machine", *names])
        raise DocumentError(line, f"{quoted(text)} is not the name of a zone, such as numa/1{guess}")
    return text
