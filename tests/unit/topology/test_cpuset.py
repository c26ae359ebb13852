import pytest

from topology.cpuset import ListSyntaxError, first, format_list, lowest, mask_of, members, parse_list


@pytest.mark.parametrize(
    ("text", "ids", "written"),
    [
        pytest.param("", [], "", id="empty"),
        pytest.param("0-3,8", [0, 1, 2, 3, 8], "0-3,8", id="range and single"),
        pytest.param("5,1-2,2-3", [1, 2, 3, 5], "1-3,5", id="unordered and overlapping"),
        pytest.param(" 1 - 2 , 4\n\0", [1, 2, 4], "1-2,4", id="padding"),
        pytest.param("65535", [65535], "65535", id="largest id"),
    ],
)
def test_lists_are_read_and_written(text, ids, written):
    assert list(members(parse_list(text))) == ids
    assert format_list(mask_of(ids)) == written


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("3-1", "runs backwards", id="backwards"),
        pytest.param("1,,2", "neither a number nor a range", id="empty item"),
        pytest.param("-1", "neither a number nor a range", id="negative"),
        pytest.param("1-2-3", "neither a number nor a range", id="two dashes"),
        pytest.param("\N{SUPERSCRIPT TWO}", "neither a number nor a range", id="digit that is not ASCII"),
        pytest.param("0-99999999999", "above the largest id", id="huge range"),
        pytest.param("9" * 5000, "above the largest id", id="too long for int"),
    ],
)
def test_a_bad_list_names_the_cause(text, cause):
    with pytest.raises(ListSyntaxError, match=cause):
        parse_list(text)


def test_lowest_members():
    cpus = parse_list("3,5-6")
    assert (lowest(cpus), lowest(0)) == (3, -1)
    assert [format_list(first(cpus, count)) for count in (0, 2, 9)] == ["", "3,5", "3,5-6"]
