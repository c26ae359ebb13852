"""A made-up node for `top`. Run as a module, it prints the picture in the manual."""

import io
import os
import random
import time

from msgspec.structs import replace
from rich.console import Console
from rich.text import Text

from agent.cli.views.page import Page
from agent.cli.views.top import top_lines
from agent.engine.report import Measured, Neighbour, NodeMeasured
from tests.unit.cli.reports import container, status
from topology.cpuset import members, parse_list
from topology.synthetic import synthetic_machine

ENCODER = Neighbour("batch", "encode-7", "ffmpeg", "cpus", 22400)
SEARCH = Neighbour("shop", "search-0", "solr", "cpus", 5100)
# rich's own template fetches a font.
_SVG = """\
<svg viewBox="0 0 {width} {height}" width="{width}" xmlns="http://www.w3.org/2000/svg" role="img">
<style>
.{unique_id}-matrix {{ font-family: 'DejaVu Sans Mono', Menlo, monospace; font-size: {char_height}px }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def measured(path, cpus, use, wait=0.0, throttled=0.0, remote=0.0, **more):
    return container(path, cpus, measured=Measured(use, wait, throttled, remote, cpus=cpus, **more))


def with_load(report, busy):
    return replace(report, measured=NodeMeasured(10, 50400.0, busy))


def example():
    machine = synthetic_machine("sockets=2,nodes=2,l3=2,cores=8,threads=2,memory=64Gi")
    containers = [
        measured(
            "shop/cart-6f4d-x2k9p/nginx", "32-63", 1240, 0.31, cause="neighbours", neighbours=(ENCODER,)
        ),
        measured("shop/queue-0/broker", "8", 1000, cause="cpus", cpu_queued=0.97),
        measured("shop/api-84c7-m5wqz/server", "0-127", 500, 0.002, 0.44, cause="quota"),
        measured(
            "shop/search-0/solr", "32-63", 5100, 0.12, 0, 0.03, cause="neighbours", neighbours=(ENCODER,)
        ),
        measured(
            "shop/cache-2/redis", "96-97", 1310, 0, 0, 0.78, cause="memory", foreign_cpu=4, interrupts=0
        ),
        measured("batch/encode-7/ffmpeg", "32-63", 22400, 0.04, neighbours=(SEARCH,)),
        measured("shop/db-0/postgres", "64-79", 11870, foreign_cpu=12, interrupts=140),
        measured("trading/pricer-1/engine", "4-7", 4000, foreign_cpu=0, interrupts=0),
        *(measured(f"shop/web-59b8-{n}/nginx", "0-127", 2100 // n, 0.01) for n in range(1, 36)),
    ]
    chance = random.Random(3)
    loads = {"0-127": (0, 0.18), "4-7": (1, 1), "32-63": (0.8, 1), "64-79": (0.55, 0.92), "96-97": (0.6, 0.7)}
    loads["8"] = 1, 1
    busy = {cpu: chance.uniform(*span) for cpus, span in loads.items() for cpu in members(parse_list(cpus))}
    return with_load(status(*containers, machine=machine), busy)


def picture():
    """The time in it is local."""
    console = Console(file=io.StringIO(), width=80, record=True, force_terminal=True, legacy_windows=False)
    console.print(Text("\n").join(top_lines(example(), Page(80), 20)))
    return console.export_svg(title="nearfar top", code_format=_SVG, unique_id="top")


if __name__ == "__main__":
    os.environ["TZ"] = "UTC"
    time.tzset()
    print(picture().encode("ascii", "xmlcharrefreplace").decode(), end="")
