"""Notices a turn that is getting nowhere: first the model gets a note, then the turn stalls."""

from collections import Counter, deque
from collections.abc import Sequence

from summonr.engine.conversation import Conversation
from summonr.errors import Stop
from summonr.messages import Reply, ToolCall
from summonr.session.records import Said

_CUT = "Your reply hit the output limit. Go on from where it stopped, in smaller pieces."
_EMPTY = "Your reply was empty. Go on with the task, or give your report."
_REPEATING = "You keep making the same call and getting the same result. Try something else."


class Progress:
    def __init__(self, conversation: Conversation) -> None:
        self._limit, self._shell = conversation.config.limit, conversation.site.shell
        self._recent: deque[int] = deque(maxlen=self._limit.repeat_stall)
        self._repeats: Counter[int] = Counter()
        self.unfinished = 0
        """How many replies in a row were cut or empty."""

    def after_reply(self, reply: Reply) -> str | None:
        message = reply.message
        note = _CUT if reply.cut else None if message.calls or message.text.strip() else _EMPTY
        self.unfinished = self.unfinished + 1 if note else 0
        if self.unfinished >= self._limit.cut_replies:
            if reply.cut:
                raise Stop("stalled", "Replies keep hitting the output limit. Raise `max_tokens`.")
            raise Stop("stalled", "The model keeps sending empty replies. Try another model.")
        return note

    def after_calls(self, calls: Sequence[ToolCall], results: Sequence[Said]) -> str | None:
        """Rounds can go in circles of one call or of several."""
        asked = ((call.name, call.arguments) for call in calls)
        mark = hash((*asked, *(result.message.parts for result in results)))
        waited = results[-1].secs >= self._limit.repeat_wait_secs and self._shell.jobs
        if waited or mark not in self._recent:
            self._repeats.clear()
        self._recent.append(mark)
        self._repeats[mark] += 1
        if self._repeats[mark] >= self._limit.repeat_stall:
            raise Stop("stalled", f"The model kept repeating the same {calls[0].name} call.")
        return _REPEATING if self._repeats[mark] == self._limit.repeat_note else None
