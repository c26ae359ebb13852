from itertools import combinations
from xml.etree import ElementTree

import pytest

from agent.cli.pictures.canvas import text_width
from agent.cli.pictures.pages import placement_picture, topology_picture
from agent.engine.report import RefusalReport
from tests.unit.cli.reading import SVG, cells_of, words_of
from tests.unit.cli.reports import HOSTILE, LARGE, SMALL, container, crowded, owner, status
from topology.cpuset import members
from topology.synthetic import synthetic_machine


def corners(shape):
    x, y, width, height = (float(shape.get(name)) for name in ("x", "y", "width", "height"))
    return x, y, x + width, y + height


@pytest.mark.parametrize(
    "machine",
    [
        pytest.param(SMALL, id="32 CPUs"),
        pytest.param(LARGE, id="256 CPUs"),
        pytest.param(synthetic_machine("cores=1"), id="one CPU"),
        pytest.param(
            synthetic_machine("sockets=3,dies=2,nodes=2,cores=3,threads=4,offline=5-9"), id="uneven"
        ),
    ],
)
def test_every_cpu_has_a_cell_of_its_own_on_the_sheet(machine):
    for picture in (topology_picture(machine), placement_picture(crowded(machine, 20, 60))):
        cells = cells_of(picture)
        assert sorted(cells) == list(members(machine.cpus))
        sheet = ElementTree.fromstring(picture)
        boxes = [corners(shape) for shape in cells.values()]
        assert all(
            box[2] < float(sheet.get("width")) and box[3] < float(sheet.get("height")) for box in boxes
        )
        for one, other in combinations(boxes, 2):
            overlap = [min(one[n + 2], other[n + 2]) - max(one[n], other[n]) for n in (0, 1)]
            assert min(overlap) < 0.3


def test_cells_take_their_owners_colour_and_name():
    picture = placement_picture(status(owner("a/b/db", "2-3"), owner("a/b/cache", "4")))
    cells = cells_of(picture)
    fills = [cells[cpu].get("fill") for cpu in range(6)]
    assert fills[2] == fills[3]
    assert fills[1] == fills[5]
    assert len(set(fills)) == 4
    assert cells[4][0].text == "CPU 4: exclusive, a/b/cache"
    assert {"db", "cache"} <= set(words_of(picture))


def test_a_picture_is_self_contained_whatever_the_names():
    name = HOSTILE + "\ufffe\x00é"
    picture = placement_picture(status(owner(f"a/b/{name}", "2", warnings=(name,))))
    elements = list(ElementTree.fromstring(picture).iter())
    assert {element.tag.removeprefix(SVG) for element in elements} == {"svg", "title", "rect", "text"}
    assert not any("href" in key or "url(" in value for each in elements for key, value in each.items())
    assert any('<script>&"' in words and "é" in words for words in words_of(picture))


def test_long_text_is_wrapped_not_lost():
    reason = "because " * 40 + "W" * 200
    picture = placement_picture(status(refused=(RefusalReport("a", "b", "c", reason),)))
    assert max(text_width(words, 13) for words in words_of(picture)) < 872
    assert reason.replace(" ", "") in "".join(words_of(picture)).replace(" ", "")


def test_the_topology_picture_has_devices_and_memory():
    words = words_of(topology_picture(synthetic_machine("sockets=2,cores=2,memory=8Gi,hbm=1Gi,nic=1")))
    assert {"8 GiB", "numa/2: no CPUs, 1 GiB HBM", "network: eth0 at 0000:01:00.0"} <= set(words)


def box_around(picture, text):
    """Return the CPUs in the smallest box that holds a text."""
    sheet = ElementTree.fromstring(picture)
    (label,) = [each for each in sheet.iter(f"{SVG}text") if each.text == text]

    def holds(box, shape):
        return box[0] <= float(shape.get("x")) < box[2] and box[1] <= float(shape.get("y")) < box[3]

    *_, box = (corners(shape) for shape in sheet.iter(f"{SVG}rect") if holds(corners(shape), label))
    return sorted(cpu for cpu, cell in cells_of(picture).items() if holds(box, cell))


def test_a_placement_shows_each_device_beside_its_cpus():
    machine = synthetic_machine("sockets=2,cores=4,gpu=1,1,nic=" + ",".join("0" * 20))
    picture = placement_picture(status(machine=machine))
    assert box_around(picture, "nvidia0, nvidia1") == [4, 5, 6, 7]
    assert {"GPU", "NIC"} <= set(words_of(picture))
    assert "eth6, and 13 more" in " ".join(words_of(picture))


def test_a_shared_container_is_shown_with_the_cpus_that_it_has():
    picture = placement_picture(
        status(
            owner("a/b/db", "8-14"),
            container("a/b/cache", "15", home="socket/0"),
            container("a/b/mixed", "16-19", "16", mode="mixed"),
            container("a/b/web", "0-7,15,17-31"),
        )
    )
    assert box_around(picture, "cache (shared, CPU 15)") == list(range(8, 16))
    assert box_around(picture, "mixed (shared, CPUs 17-19)") == list(range(16, 24))
    assert "web (shared, anywhere, CPUs 0-7,15,17-31)" in words_of(picture)
    assert cells_of(picture)[15][0].text == "CPU 15: shared, cache, web"
