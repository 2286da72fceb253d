"""Damaged commands are only judged here. None is ever run."""

import random

from summonr import Policy
from tests.policy.test_guard import DANGEROUS, HARMLESS
from tests.tools.mutations import mutated

MARKS = [*"\"'`$(){}[]<>|&;\\\n\t\r #=~*!/-%:,\0é\udc80", "<<E\n", "$(", "${", "$'\\0'", "''", "--"]
MARKS += [
    "$'\\ud800'",
    "$'\\xff'",
    "{1..9}",
    "$((",
    "[z-a]",
    "~x",
    "x" * 300,
    "9" * 30,
    " -c ",
    "²",
]
MARKS += [" env ", " xargs ", " eval ", " printf ", " cd ", "for a in ", "f() {", "${a:-", ".env"]
STRICT = Policy(strict=True, allow=["ls", "echo"], deny=["a b"], confirm="risky")
RANK = ["allow", "ask", "deny"].index


def verdicts_hold(rng):
    text = mutated(rng, rng.choice(DANGEROUS + HARMLESS), [*MARKS, rng.choice(DANGEROUS)], 6)
    plain = Policy().check(text)
    assert plain.action == "allow" or plain.reason, text
    assert RANK(STRICT.check(text).action) >= RANK(plain.action), text
    # A shell runs the first line before it reads the second, whatever that holds.
    assert Policy().check(f"git clean -x\n{text}").action != "allow", text


def test_no_text_makes_the_guard_raise_or_overlook_the_line_before(project):
    for seed in range(1000):
        verdicts_hold(random.Random(seed))
