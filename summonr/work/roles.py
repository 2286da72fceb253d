"""The roles around the one that edits: the scout, the reviewer and the judge."""

import re
from typing import Any

from summonr.engine.conversation import Conversation
from summonr.engine.loop import turn
from summonr.engine.run import Run
from summonr.errors import Stop
from summonr.events import Judged
from summonr.messages import Message, Prefix, Request, Role
from summonr.tools.output import bounded

_SCOUT = """\
You scout a repository for a coding agent that is about to work in it. Change nothing.
Read what matters for the objective, then reply with a short brief: the files and functions to
change, how they fit together, the conventions to follow and the traps. Give paths."""
_REVIEW = """\
You review a coding agent's changes, which already pass their checks. Read files if you need to.
Look for bugs, for parts of the objective that are missing, and for code that only games a test.
If nothing must change, reply with the one word: approve
Otherwise list what must change, each with its file and the reason. Leave out matters of taste."""
_JUDGE = Prefix("""\
You judge whether a coding agent has met its objective. Trust the evidence, not the agent's report.
Begin your reply with one word, then give your reason in a sentence or two:
done - the objective is met in full
continue - work remains; say what
stalled - the agent is getting nowhere
impossible - the objective cannot be met here""")
_LEAD = r"[\s*_#>`\"'\[(-]*(?:verdict[\s*_]*:[\s*_`\"']*)?"
# "Done? No", "Done: no" and "Done, but the tests fail" all take the word back.
_RETRACTED = (
    r"[\s*_`\"']*\?|[\W_]*(?:(?:no|false)[ \t*_]*(?:[^\w\s]|\n|$)|not yet|not done)"
    r"|[ ,*_]*(?:but|except|only|if|unless|when|once|would|is not|isn't)\b"
)


async def scout(conversation: Conversation, objective: str) -> str:
    """A brief on the repository, if the workflow seats a scout."""
    return await _consult(conversation, "scout", _SCOUT, f"Objective:\n{objective}")


async def review(conversation: Conversation, objective: str, evidence: str) -> str:
    """What must change in green work, if the workflow seats a reviewer."""
    if "review" not in conversation.run.seats or not (diff := await _diff(conversation.run)):
        return ""
    case = f"Objective:\n{objective}\n\nThe changes:\n{diff}\n\nEvidence:\n{evidence}"
    findings = await _consult(conversation, "review", _REVIEW, case)
    return "" if _first_word("approved?|lgtm", findings) else findings


async def judge(run: Run, objective: str, evidence: str) -> Judged:
    case = (
        f"Objective:\n{objective}\n\nThe agent's report:\n{run.text}\n\n"
        f"Its changes:\n{await _diff(run) or 'None.'}\n\nEvidence:\n{evidence}\n\nYour verdict:"
    )
    reply = await run.ask("judge", Request(_JUDGE, [Message.user(case)], run.session.id))
    judged = Judged("continue", "The judge's verdict could not be read.")
    if found := _first_word("done|continue|stalled|impossible", _spoken(reply.message.text)):
        verdict: Any = found[1].lower()
        judged = Judged(verdict, found[2].strip())
    run.emit(judged)
    return judged


async def _consult(conversation: Conversation, role: Role, system: str, case: str) -> str:
    """One turn of a seated role, in a context of its own, with the tools that only read."""
    if role not in conversation.run.seats:
        return ""
    tools = [tool for tool in conversation.tools.values() if tool.read_only]
    prompt = Message.user(conversation.site.redactor.redact(case))
    try:
        return _spoken(await turn(conversation.child(system, tools, role), prompt))
    except Stop as stop:
        if stop.status != "stalled":
            raise
        conversation.run.warn(f"The {role} role gave no answer, so it was skipped. {stop.reason}")
        return ""


async def _diff(run: Run) -> str:
    _, diff = await run.compare()
    return bounded(diff, run.site.config.limit.judge_diff_bytes)


def _spoken(text: str) -> str:
    """A reply without the reasoning that some servers leave in front of it."""
    return re.sub(r"\A\s*<(think(?:ing)?)>.*?(?:</\1>|\Z)", "", text, flags=re.S).strip()


def _first_word(words: str, text: str) -> re.Match[str] | None:
    """The opening word, if it is one of `words` and is meant, and the rest."""
    pattern = rf"{_LEAD}({words})(?![^\W_]|-\w)(?!{_RETRACTED})[\s*_`\"'\]).,:;!\u2013\u2014-]*(.*)"
    return re.match(pattern, text, re.I | re.S)
