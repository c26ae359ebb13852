"""Read a map or a picture back, as a person would."""

import re
from itertools import pairwise
from xml.etree import ElementTree

from agent.cli.views.page import Page
from agent.cli.views.placement import placement_lines
from topology.cpuset import lowest, members
from topology.machine import Level

SVG = "{http://www.w3.org/2000/svg}"


def page_of(status, width=80):
    return "\n".join(text.plain for text in placement_lines(status, Page(width)))


def marks_on(page, machine):
    """Return the mark below each CPU's id; on a large machine, ids name whole cores."""
    cores = {lowest(core.cpus): list(members(core.cpus)) for core in machine.zones[Level.CORE]}
    rows = [row for row in page.splitlines() if row.startswith(("│", "╭", "╰"))]
    marks = {}
    for above, below in pairwise(rows):
        for inside in re.finditer(r"(?<=│)[\d ]+(?=│)", above):
            for number in re.finditer(r"\d+", inside[0]):
                start, end = (inside.start() + offset for offset in number.span())
                if machine.cpus.bit_count() <= 64:
                    marks[int(number[0])] = below[:end].split()[-1]
                else:
                    threads, word = cores[int(number[0])], below[start:].split()[0]
                    width = len(word) // len(threads)
                    marks |= {cpu: word[n * width : (n + 1) * width] for n, cpu in enumerate(threads)}
    return marks


def cells_of(picture):
    """Return the shape of each CPU."""
    shapes = ElementTree.fromstring(picture).iter(f"{SVG}rect")
    found = [(int(re.match(r"CPU (\d+)", shape[0].text)[1]), shape) for shape in shapes if len(shape)]
    assert len(dict(found)) == len(found), "a CPU is drawn twice"
    return dict(found)


def words_of(picture):
    return [element.text for element in ElementTree.fromstring(picture).iter(f"{SVG}text")]
