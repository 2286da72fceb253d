"""The judge: a model with no tools that says whether the objective is met."""

import re
from typing import Any

from summonr.events import Judged
from summonr.messages import Message, Prefix, Request
from summonr.run import Run
from summonr.tools.output import bounded

_PREFIX = Prefix("""\
You judge whether a coding agent has met its objective. Trust the evidence, not the agent's report.
Begin your reply with one word, then give your reason in a sentence or two:
done - the objective is met in full
continue - work remains; say what
stalled - the agent is getting nowhere
impossible - the objective cannot be met here""")


async def judge(run: Run, objective: str, evidence: str) -> Judged:
    _, diff = await run.compare()
    diff = bounded(diff, run.site.config.limit.judge_diff_bytes)
    case = (
        f"Objective:\n{objective}\n\nThe agent's report:\n{run.text}\n\n"
        f"Its changes:\n{diff or 'None.'}\n\nEvidence:\n{evidence}\n\nYour verdict:"
    )
    reply = await run.ask("judge", Request(_PREFIX, [Message.user(case)], run.session.id))
    run.emit(judged := _verdict(reply.message.text))
    return judged


def _verdict(text: str) -> Judged:
    found = re.match(r"\W*(done|continue|stalled|impossible)\b(?!\?)\W*(.*)", text, re.I | re.S)
    if not found:
        return Judged("continue", "The judge's verdict could not be read.")
    verdict: Any = found[1].lower()
    return Judged(verdict, found[2].strip())
