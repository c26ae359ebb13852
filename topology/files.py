"""Reading sysfs attributes, any of which may be absent, odd, or gone a moment later."""

import os
import re

from topology.cpuset import MAX_ID, ListSyntaxError, parse_list

_LARGEST_FILE = 1 << 16
_MASK = re.compile(r"[0-9a-f]{1,8}(,[0-9a-f]{1,8})*|[0-9a-f]+", re.IGNORECASE)


def read_text(path: str) -> str | None:
    """Return a file's text without padding, or None if it cannot be read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        data = b""
        while len(data) < _LARGEST_FILE and (more := os.read(descriptor, _LARGEST_FILE)):
            data += more
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return data.decode(errors="replace").strip(" \t\r\n\0")


def read_number(path: str, base: int = 10) -> int | None:
    try:
        return int(read_text(path) or "", base)
    except ValueError:
        return None


def read_list(path: str) -> int | None:
    """Read a set written like 0-3,8."""
    text = read_text(path)
    try:
        return None if text is None else parse_list(text)
    except ListSyntaxError:
        return None


def read_mask(path: str) -> int | None:
    """Read a set written as 32-bit hexadecimal words, like 000000ff,0000000f."""
    text = read_text(path)
    if not text or not _MASK.fullmatch(text):
        return None
    return int("".join(word.zfill(8) for word in text.split(",")), 16)


def read_set(list_path: str, mask_path: str) -> int | None:
    """Read a set from its list or, as old kernels and some architectures have none, from its mask."""
    listed = read_list(list_path)
    return read_mask(mask_path) if listed is None else listed


def entries(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def numbered(folder: str, prefix: str) -> list[int]:
    """Return the numbers of the entries named like cpu0 and cpu12, lowest first."""
    suffixes = (name[len(prefix) :] for name in entries(folder) if name.startswith(prefix))
    numbers = (int(suffix) for suffix in suffixes if suffix.isascii() and suffix.isdigit())
    return sorted(number for number in numbers if number <= MAX_ID)


def link_target(path: str) -> str:
    """Follow a link once, without touching its target, which may dangle. Anything else stays as it is."""
    try:
        return os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
    except OSError:
        return path
