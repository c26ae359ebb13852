import re

import pytest

from agent.workload.quantity import QuantityError, parse_bytes, parse_cpu


@pytest.mark.parametrize(
    ("text", "milli"),
    [
        ("2", 2000),
        ("500m", 500),
        (".5", 500),
        ("1.", 1000),
        ("+1", 1000),
        ("1e-3", 1),
        ("100u", 1),
        (1.1, 1100),
    ],
)
def test_cpu(text, milli):
    assert parse_cpu(text) == milli


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("1.5Gi", 3 * 2**29),
        ("129M", 129 * 10**6),
        ("129e6", 129 * 10**6),
        ("1E3", 1000),
        ("1E", 10**18),
        ("1Ei", 2**60),
        ("1k", 1000),
        ("1500m", 2),
        ("1e-99999999", 1),
        ("-0", 0),
    ],
)
def test_bytes(text, size):
    assert parse_bytes(text) == size


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a quantity like"),
        ("1GB", 'did you mean "1G"?'),
        ("1 GiB", 'did you mean "1Gi"?'),
        ("512mi", 'did you mean "512Mi"?'),
        ("512mb", 'did you mean "512M"?'),
        ("1K", 'did you mean "1k"?'),
        ("1,5", "with a point"),
        ("2 cores", "the units are"),
        ("-1", "negative"),
        ("8Ei", "too large"),
        ("1e99999999", "too large"),
        ("\u0661", "not a quantity like"),
    ],
)
def test_error(text, cause):
    with pytest.raises(QuantityError, match=re.escape(cause)):
        parse_bytes(text)
