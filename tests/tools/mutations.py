"""Seeded damage to text and to JSON, for the property tests of the parsers."""

_VALUES = [None, True, 0, -1, 7, 10**400, 1.5, "", "x", "}", "\ud83d", [], [1], [{}], {}, {"a": 1}]


def mutated(rng, text, marks, most=4):
    """`text` (or bytes) with a few stretches dropped, repeated or replaced by one of `marks`."""
    for _ in range(rng.randint(0, most)):
        at, size = rng.randint(0, len(text)), rng.choice([0, 0, 1, 5, 40])
        piece = rng.choice([rng.choice(marks), rng.choice(marks), text[:0], text[at : at + 30] * 2])
        text = text[:at] + piece + text[at + size :]
    return text


def bent(rng, value):
    """A JSON value in which one part is missing or has another type."""
    if not value or not isinstance(value, dict | list) or not rng.randrange(8):
        return rng.choice(_VALUES)
    copy = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.randrange(6):
        copy[key] = bent(rng, value[key])
    else:
        del copy[key]
    return copy


def shuffled(rng, items, change):
    """`items` with a few dropped, repeated, moved or passed through `change`."""
    items = list(items)
    for _ in range(rng.randint(0, 4)):
        at = rng.randrange(len(items))
        changed = [change(rng, items[at])]
        moved = [rng.choice(items), items[at]]
        items[at : at + 1] = rng.choice([changed, changed, moved, [] if at else moved])
    return items


def split(rng, data):
    cuts = sorted({rng.randint(0, len(data)) for _ in range(rng.choice([1, 4, 30]))})
    return [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
