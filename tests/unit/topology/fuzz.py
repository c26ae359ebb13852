"""What must hold of the CPU list parser for any text. As a program, it runs that under atheris."""

import re
import sys

from topology.cpuset import MAX_ID, ListSyntaxError, format_list, members, parse_list

ITEM = re.compile(r"\s*([0-9]{1,10})\s*(?:-\s*([0-9]{1,10})\s*)?")


def ids_by_plain_reading(text):
    text = text.strip(" \t\r\n\0")
    ids = set()
    for item in text.split(",") if text else []:
        match = ITEM.fullmatch(item)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= MAX_ID:
            return None
        ids.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return ids


def check_list(text):
    expected = ids_by_plain_reading(text)
    try:
        mask = parse_list(text)
    except ListSyntaxError as error:
        assert expected is None
        assert str(error).isprintable()
        assert len(str(error)) < 600
        return
    assert expected is not None
    assert mask.bit_count() == len(expected)
    assert len(expected) > 2000 or set(members(mask)) == expected
    assert parse_list(format_list(mask)) == mask


if __name__ == "__main__":
    import atheris

    atheris.instrument_all()
    atheris.Setup(sys.argv, lambda data: check_list(data.decode(errors="replace")))
    atheris.Fuzz()
