import random
import re

import pytest

from tests.unit.rules.documented import documented_annotations
from tests.unit.rules.fuzzing import check_annotation, check_glob, check_quantity

PIECES = [
    *"[]{}:,-*&!|>?#'\"\\\n\t \0\x1b\x85\u2028\ud800",
    "",
    "null",
    "<<",
    "---\n",
    "&x ",
    "*x",
    "1e999",
    '""',
]


def mutated(text, chance):
    tokens = re.findall(r"[\w./-]+|.", text, re.DOTALL)
    for _ in range(chance.randint(1, 3)):
        tokens[chance.randrange(len(tokens))] = chance.choice(chance.choice([PIECES, tokens]))
    return "".join(tokens)


@pytest.mark.parametrize("seed", range(3))
def test_mutated_annotations_never_raise(seed):
    chance = random.Random(seed)
    samples = [item for annotations in documented_annotations() for item in annotations.items()]
    for key, text in chance.choices(samples, k=700):
        check_annotation(mutated(key, chance) if chance.random() < 0.1 else key, mutated(text, chance))


def test_random_globs():
    chance = random.Random(1)
    for _ in range(2000):
        check_glob(*("".join(chance.choices("ab/*?[]^-\\\n\u00e9", k=chance.randrange(8))) for _ in range(2)))


def test_random_quantities():
    chance = random.Random(1)
    for _ in range(4000):
        check_quantity("".join(chance.choices("0011599..eE+-mkKMGi _\n\u0661", k=chance.randrange(7))))
