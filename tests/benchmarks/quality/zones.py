"""Counting the zones, each a set of CPUs, that a grant lies in or needs."""


def touched(zones, cpus):
    return sum(bool(zone & cpus) for zone in zones)


def fewest(zones, count):
    """How many of these zones it takes to hold so many CPUs; None if they cannot."""
    for taken, size in enumerate(sorted((zone.bit_count() for zone in zones), reverse=True), 1):
        count -= size
        if count <= 0:
            return taken
    return None


def in_fewest(zones, cpus):
    return touched(zones, cpus) == fewest(zones, cpus.bit_count())
