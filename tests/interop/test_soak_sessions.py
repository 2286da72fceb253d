"""Sessions at full size: hundreds of kills, and a turn of thousands of rounds."""

import gc
import random
import sys

import pytest

from tests.session.crashes import kill_and_resume
from tests.session.long_turn import LongTurn

pytestmark = pytest.mark.timeout(1200)


def test_200_kills_all_resume_with_every_finished_record():
    chance = random.Random(0)
    unknown = sum(kill_and_resume(f"victim {number}", chance) for number in range(200))
    print(f"{unknown} calls had an unknown outcome")
    assert unknown, "no kill landed inside a call"


@pytest.mark.parametrize("size", [100, 1000, 2000])
def test_a_2000_round_turn_runs_in_flat_memory_and_keeps_its_cache(size):
    held = []

    def measure(number):
        if number % 25 == 0:
            gc.collect()
            held.append(sys.getallocatedblocks())

    turn = LongTurn(2000, size, 32000, on_round=measure)
    with turn.model:
        assert turn.run().status == "done"
    early, late = max(held[:40]), max(held[40:])
    print(
        f"{turn.share_extended:.1%} extended; {turn.summaries} summaries; {early} -> {late} objects"
    )
    assert turn.refused == 1
    assert turn.share_extended >= 0.95
    assert late - early < 2000, "a message is at least four objects, and 2,000 were added"
