"""How often a newcomer is as near to its devices as the free CPUs allow."""

from dataclasses import dataclass, field

from agent.config.model import Settings
from tests.benchmarks.quality.arrivals import describe
from tests.benchmarks.quality.distance import distance_of, fits_locally, nearest
from tests.benchmarks.quality.model import MILLI
from tests.benchmarks.quality.table import Share
from topology.cpuset import format_list, mask_of


@dataclass
class Score:
    nearest: Share = field(default_factory=Share)
    kept_whole: Share = field(default_factory=Share)
    """Not the nearest, but in the socket's next node, where under a sixth of it could have been local."""
    overflowing: Share = field(default_factory=Share)
    """Of the arrivals that did not fit on their devices' own nodes."""
    mems: Share = field(default_factory=Share)
    left_out: Share = field(default_factory=Share)

    def cells(self):
        return {
            "arrivals": self.nearest.total,
            "nearest": self.nearest,
            "kept whole": self.kept_whole,
            "overflowing": self.overflowing.total,
            "of those": self.overflowing,
            "mems cover": self.mems,
            "left out": self.left_out.hits,
        }


class Judge:
    """Of one run."""

    def __init__(self, hardware):
        self.hardware = hardware
        self.score = Score()

    def misses(self, placed):
        hardware, container, got = self.hardware, placed.container, placed.got
        if not (container.exclusive and container.devices):
            return
        free = self._free(placed)
        best = nearest(hardware, free, container.cpus, container.devices)
        self.score.left_out.add(contradicted := self._is_contradicted(placed, free, best))
        if contradicted:
            return
        cpus, distance = hardware.by_node(got.cpus), None
        if placed.granted:
            distance = best.distance if cpus == best.cpus else distance_of(hardware, cpus, container.devices)
        # Isolated CPUs, or moving another container away, could do better than the free CPUs.
        hit = distance is not None and distance <= best.distance
        self.score.nearest.add(hit)
        self.score.kept_whole.add(whole := not hit and self._is_kept_whole(placed, cpus, best))
        if not fits_locally(free, container.cpus, container.devices):
            self.score.overflowing.add(hit)
        if not (hit or whole):
            yield (
                f"distance: {describe(placed)}, free {free}, "
                f"got {cpus} at {distance or 'no grant'}, best {best.cpus} at {best.distance}"
            )
        wanted = mask_of(node for node in container.devices if hardware.machine.nodes[node].size != 0)
        self.score.mems.add(not wanted & ~got.mems)
        if wanted & ~got.mems:
            yield f"mems: {describe(placed)}, got {cpus} and mems {format_list(got.mems)}"

    def _free(self, placed):
        """A CPU is not free if the shared containers that run only in its node need it."""
        hardware, free = self.hardware, placed.free(self.hardware)
        counts = hardware.by_node(free)
        for node, cpus in hardware.nodes.items():
            homed = [x for x, got in placed.others.items() if not x.exclusive and not got.cpus & ~cpus]
            needed = (
                -(-sum(x.milli for x in homed) // MILLI)
                - (cpus & hardware.shareable & ~hardware.grantable).bit_count()
            )
            counts[node] = counts.get(node, 0) - max(needed, 0)
        return {node: count for node, count in counts.items() if count > 0}

    def _is_kept_whole(self, placed, cpus, best):
        container, device = placed.container, placed.container.devices[0]
        if not placed.granted or len(cpus) > 1 or len(set(container.devices)) > 1:
            return False
        [own] = cpus
        nearest_other = min(
            self.hardware.distance(node, device) for node in best.cpus.keys() - {device} or [device]
        )
        beside = (
            self.hardware.share_socket(own, device) and self.hardware.distance(own, device) == nearest_other
        )
        return beside and 0 < 6 * best.cpus.get(device, 0) < container.cpus

    def _is_contradicted(self, placed, free, best):
        """Whether the container's heavier anti-affinities bar every nearest place."""
        container, weight = placed.container, Settings().devices.weight
        heavy = {rule.target for rule in container.rules if not rule.near and rule.weight > weight}
        barred = {
            node
            for other, cpuset in placed.others.items()
            if other.id in heavy
            for node in self.hardware.by_node(cpuset.cpus)
        }
        if not barred:
            return False
        rest = {node: count for node, count in free.items() if node not in barred}
        apart = nearest(self.hardware, rest, container.cpus, container.devices)
        return apart is None or apart.distance > best.distance
