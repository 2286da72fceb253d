"""Random edits and patches, checked against plain operations on lists of lines."""

import difflib
import random
from pathlib import Path

import pytest

from summonr import ToolContext
from summonr.tools.files import edit
from summonr.tools.patch import apply_patch


def case(rng):
    """A file with unique lines, and new lines for a slice of it."""
    shapes = ["{}", "  {} = \u201cx\u201d ", "\t{}.*", "+{}", "-{}"]
    lines = [rng.choice(shapes).format(f"<{n}>") for n in range(rng.randrange(1, 14))]
    start = rng.randrange(len(lines))
    end = rng.randrange(start, len(lines)) + 1
    middle = [line for line in lines[start:end] if rng.random() < 0.7]
    for n in range(rng.randrange(1, 4)):
        middle.insert(rng.randrange(len(middle) + 1), rng.choice(["", f"new {n}"]) if n else "new")
    return lines, start, end, middle


async def by_edit(context, lines, start, end, middle):
    await edit(context, "f", "\n".join(lines[start:end]), "\n".join(middle))


async def by_patch(context, lines, start, end, middle):
    after = lines[:start] + middle + lines[end:]
    hunks = list(difflib.unified_diff(lines, after, lineterm="", n=1))[2:]
    patch = ["*** Begin Patch", "*** Update File: f", *hunks, "*** End Patch"]
    await apply_patch(context, "\n".join(patch))


@pytest.mark.parametrize("change", [by_edit, by_patch])
def test_random_changes_give_the_exact_bytes(hands, change):
    async def trials(context: ToolContext) -> str:
        for seed in range(150):
            rng = random.Random(seed)
            lines, start, end, middle = case(rng)
            ending = rng.choice(["\n", "\r\n"]) if len(lines) > 1 else "\n"
            bom, last = rng.choice(["", "\ufeff"]), rng.choice(["", ending])
            Path("f").write_bytes((bom + ending.join(lines) + last).encode())
            await change(context, lines, start, end, middle)
            expected = bom + ending.join(lines[:start] + middle + lines[end:]) + last
            assert Path("f").read_bytes().decode() == expected, seed
        return "all held"

    assert hands(tools=[trials])("trials").output == "all held"
