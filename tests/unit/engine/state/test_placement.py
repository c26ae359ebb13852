"""The kinds of placement, and how stored data spells a home."""

import pytest

from agent.engine.state.placement import Kind, Placement, pool_and_home


@pytest.mark.parametrize(
    "fields",
    [
        {"span": 1, "exclusive": 2, "pool": "reserved"},
        {"span": 1, "home": None, "charge": 100},
        {"span": 1, "parked": 2},
        {},
    ],
)
def test_fields_that_fit_no_kind_are_an_error(fields):
    with pytest.raises(ValueError, match=r"\w"):
        assert Placement(mems=1, **fields).kind


@pytest.mark.parametrize(
    ("name", "floats", "kind"),
    [("reserved", False, Kind.RESERVED), ("numa/1", False, Kind.SHARED), ("machine", True, Kind.SHARED)],
)
def test_a_stored_home_reads_back_the_same(name, floats, kind):
    pool, home = pool_and_home(name, floats=floats)
    placement = Placement(span=1, mems=1, pool=pool, home=home)
    assert (placement.home_name, placement.is_floating, placement.kind) == (name, floats, kind)
