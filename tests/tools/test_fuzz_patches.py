"""A patch does exactly what it says, or it changes nothing and says why."""

import os
import random
import shutil

from summonr import Config, Policy
from summonr.errors import ToolError
from summonr.policy import Redactor
from summonr.tools.context import Site
from summonr.tools.patch_format import parse
from summonr.tools.patching import apply_sections, touched
from tests.tools.mutations import mutated

MARKS = [*"\n\r+- \t\0é/.\ufeff", "\n@@", "\n@@ a1", "\n*** End of File\n", "x" * 300]
MARKS += [f"\n*** {verb}: {name}\n" for verb in ("Move to", "Delete File") for name in ("a", "n/m")]
MARKS += ["\n*** Delete File: a\0b\n"]
MARKS += [f"\n*** Add File: {name}\n+x\n" for name in ("a", "a/x", "n", "n/m", "d")]


def tree(root):
    return {p.relative_to(root).as_posix(): p.is_dir() or p.read_bytes() for p in root.rglob("*")}


def update(rng, name):
    """A file of distinct lines, a section that changes it, and the file that should result."""
    old, new, body = [], [], [f"*** Update File: {name}"]
    for n in range(rng.randint(1, 4)):
        body.append("@@")
        for k, mark in enumerate([*rng.sample(" -+ -+", rng.randint(1, 4)), rng.choice(" -")]):
            line = f"{rng.choice(['', '  ', chr(9)])}{name[-1]}{n}{k}{rng.choice(['', ' é'])}"
            old += [line] * (mark != "+")
            new += [line] * (mark != "-")
            body.append(mark + line)
        body.append(f"+more {n}")
        new.append(f"more {n}")
        gap = [f"gap {n}"] * rng.randint(0, 1)
        old, new = old + gap, new + gap
    ending, start = rng.choice(["\n", "\r\n"]), rng.choice(["", "", "\ufeff"])
    last = rng.choice([ending, ""]) if len(old) > 1 else ending
    before, after = ((start + ending.join(lines) + last).encode() for lines in (old, new))
    return before, "\n".join(body), after


def patches_hold(rng, root, config):
    shutil.rmtree(root, ignore_errors=True)
    (root / "d").mkdir(parents=True)
    (root / "gone").write_text("x\n")
    expected, sections = {"d": True, "new": b"x\n"}, []
    for name in ("a", "d/b"):
        before, section, expected[name] = update(rng, name)
        (root / name).write_bytes(before)
        sections.append(section)
    sections += ["*** Delete File: gone", "*** Add File: new\n+x"]
    sound = "\n".join(["*** Begin Patch", *rng.sample(sections, 4), "*** End Patch"])
    patch, before = mutated(rng, sound, MARKS), tree(root)
    site = Site(root, config, Policy(), Redactor(root, config, list), None, "s")
    try:
        parsed = parse(patch)
        paths = [os.path.realpath(path) for each in parsed for path in touched(site, each)]
        if not all(path.startswith(f"{root}/") for path in paths):
            return
        apply_sections(site, parsed)
    except ToolError as error:
        assert patch != sound and tree(root) == before, (patch, error)
        return
    after = tree(root)
    assert patch != sound or after == expected, (patch, before, after)
    for name in before.keys() | after.keys():
        same = before.get(name) == after.get(name)
        assert same or after.get(name) is True or str(root / name) in paths, patch


def test_a_damaged_patch_is_applied_whole_or_not_at_all(workspace):
    config = Config()
    for seed in range(400):
        patches_hold(random.Random(seed), workspace / "root", config)
