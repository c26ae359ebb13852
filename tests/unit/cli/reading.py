"""Read a map or a picture back, as a person would."""

import re
from itertools import pairwise
from textwrap import wrap
from xml.etree import ElementTree

from agent.cli.views.page import Page
from agent.cli.views.placement import placement_lines
from topology.cpuset import lowest, members, parse_list
from topology.machine import Level

SVG = "{http://www.w3.org/2000/svg}"


def page_of(status, width=80):
    return "\n".join(text.plain for text in placement_lines(status, Page(width)))


def marks_on(page, machine):
    rows = [row for row in page.splitlines() if row.startswith(("│", "╭", "╰"))]
    found = list(_below_ids(rows)) or list(_before_lists(rows, machine))
    assert len(dict(found)) == len(found), "a CPU is drawn twice"
    return dict(found)


def _below_ids(rows):
    for above, below in pairwise(rows):
        for inside in re.finditer(r"(?<=│)[\d ]+(?=│)", above):
            for number in re.finditer(r"\d+", inside[0]):
                yield int(number[0]), below[: inside.start() + number.end()].split()[-1]


def _before_lists(rows, machine):
    for row in rows:
        if row.startswith("│"):
            *_, marks, listed = re.split(" {2,}", row.strip("│ "))
            cpus = parse_list(re.sub(r"(\d+),(\d+),\.\.\.,(\d+)", _spelled_out, listed))
            cores = sorted((core.cpus for core in machine.zones[Level.CORE] if core.cpus & cpus), key=lowest)
            for core, word in zip(cores, marks.split(), strict=True):
                yield from zip(members(core), wrap(word, len(word) // core.bit_count()), strict=True)


def _spelled_out(stride):
    first, second, last = map(int, stride.groups())
    return ",".join(map(str, range(first, last + 1, second - first)))


def cells_of(picture):
    """Return the shape of each CPU."""
    shapes = ElementTree.fromstring(picture).iter(f"{SVG}rect")
    found = [(int(re.match(r"CPU (\d+)", shape[0].text)[1]), shape) for shape in shapes if len(shape)]
    assert len(dict(found)) == len(found), "a CPU is drawn twice"
    return dict(found)


def words_of(picture):
    return [element.text for element in ElementTree.fromstring(picture).iter(f"{SVG}text")]
