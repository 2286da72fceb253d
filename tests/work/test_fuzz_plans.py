"""A damaged plan is refused or read, and reading it loses and invents nothing."""

import random
import re

from summonr import ConfigError
from summonr.work.plan import headline, parse
from tests.tools.mutations import mutated

PLAN = """# Title

Some context.

## Steps

### Phase

1. First. Run `a`.
   - nested, then run ``b`c``
2) **Second**

   ```sh
   3. code
   ```
**3.** Third

Notes
-----
The end.
"""
MARKS = [*"\n\n\t `*#-=é\xa0\0\u2028\x0c٣", "\n```\n", "\n~~~", "\n1. ", "\n## Steps\n", "\n---\n"]
MARKS += ["Run `x`", "\n    ", "\n<!-- c -->\n", "\n<!--", "-->", "\n# "]


def read(text):
    try:
        return parse(text)
    except ConfigError as error:
        return str(error)


def plans_hold(rng):
    text = mutated(rng, PLAN, MARKS, 8)
    plan = read(text)
    assert plan == read(text.replace("\n", "\r\n")), text
    if isinstance(plan, str):
        return
    for step in plan.steps:
        assert headline(step) and all(check.split()[0] in text for check in step.checks), text
    kept = " ".join([plan.context, *(step.text for step in plan.steps)])
    for line in text.split("\n"):
        if "<!--" not in text and "steps" not in line.lower():
            assert all(word in kept for word in re.findall("[A-Za-z]+", line)), text


def test_a_damaged_plan_loses_no_words():
    for seed in range(1500):
        plans_hold(random.Random(seed))
