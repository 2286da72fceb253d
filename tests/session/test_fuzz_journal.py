"""A damaged journal is refused by name, or it opens and takes more records."""

import json
import random
from pathlib import Path

from summonr import Config, Session, SessionError
from summonr.messages import Message
from summonr.session.records import Said
from tests.tools.mutations import bent, mutated, shuffled

LINES = (Path(__file__).parent / "version_1.jsonl").read_bytes().splitlines()
HEADER, *RECORDS = map(json.loads, LINES)
MARKS = [b"\n", b"\r\n", b"\0" * 9, b"\xff", b'"', b"{", b"}", b" ", b"-", b"9" * 30, b"[" * 2000]


def journals_hold(rng, config):
    records = [HEADER if rng.randrange(20) else bent(rng, HEADER), *shuffled(rng, RECORDS, bent)]
    data = mutated(rng, "".join(json.dumps(r) + "\n" for r in records).encode(), MARKS, 2)
    data = data[: rng.choice([None, None, -1, rng.randint(0, len(data))])]
    path = config.folder("sessions", HEADER["id"]) / "journal.jsonl"
    path.write_bytes(data)
    try:
        session = Session.load(HEADER["id"], config)
    except SessionError as error:
        assert HEADER["id"] in str(error) and path.read_bytes() == data
        return
    before, more = session.messages, Message.user("More")
    assert session.to_markdown() and session.to_jsonl() and session.profile().total()
    session.append(Said(more))
    again = Session.load(HEADER["id"], config)
    assert again.messages[: len(before)] == before and again.messages[-1] == more, data
    assert (again.context, again.turns) == (session.context, session.turns), data
    assert again.prompt_tokens == session.prompt_tokens and again.view.bytes_per_token, data
    assert path.read_bytes().startswith(data[: data.rfind(b"\n") + 1].rstrip()), data


def test_a_damaged_journal_opens_and_grows_or_is_refused_by_name(home):
    config = Config()
    for seed in range(400):
        journals_hold(random.Random(seed), config)
