"""The decisions protocol: typed questions about a state, answered in one JSON document."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from summonr.config import Config
from summonr.endpoint import Endpoint
from summonr.wire.exchange import Exchange
from summonr.wire.faults import Failure, classify
from summonr.wire.transport import Transport

Kind = Literal["noul", "choice", "score"]
Probability = Annotated[float, Meta(ge=0, le=1)]


class Question(Struct, frozen=True, omit_defaults=True):
    type: Kind
    instructions: str
    criteria: dict[str, Any] | list[Any] | None = None


class Classification(Struct, frozen=True, omit_defaults=True):
    """A decision model's answer. Of the first three fields, the question's type sets one."""

    noul: Probability | None = None
    """The probability of yes."""
    choice: str | None = None
    score: float | None = None
    """A place among the levels, counted from 0. It may fall between two."""
    probabilities: dict[str, float] | list[float] | None = None
    confidence: float | None = None


class _Reply(Struct):
    answers: dict[str, Classification]


class _Body(bytearray):
    """Collects a reply that is not a stream."""

    ended, finish = False, ""

    def feed(self, chunk: bytes) -> None:
        self.extend(chunk)


class Decision(Exchange[dict[str, Classification]]):
    """The attempts at the answers to `questions`."""

    def __init__(
        self,
        transport: Transport,
        endpoint: Endpoint,
        config: Config,
        state: object,
        questions: Mapping[str, Question],
    ) -> None:
        super().__init__(endpoint, config, lambda event: None)
        self._transport, self._questions = transport, questions
        model = {"model": endpoint.model} if endpoint.model else {}
        body = model | {"state": state, "questions": questions} | endpoint.body
        self._body = msgspec.json.encode(body)

    async def send(self) -> dict[str, Classification]:
        headers, body = self.headers({"accept": "application/json"}), _Body()
        await self._transport.post(self.endpoint.base_url, headers, self._body, body)
        try:
            answers = msgspec.json.decode(body, type=_Reply).answers
        except ValueError as error:
            if b'"error"' in (text := bytes(body)):
                raise classify(text) from None
            raise _unusable(f"its reply is not a set of answers ({error})") from None
        for name, question in self._questions.items():
            value = getattr(answers.get(name), question.type, None)
            is_unknown = question.type == "choice" and value not in (question.criteria or ())
            if value is None or is_unknown:
                raise _unusable(f"its reply has no valid {question.type} for '{name}'")
        return {name: answers[name] for name in self._questions}


def _unusable(said: str) -> Failure:
    advice = "Check that base_url is a decision model's whole URL, such as .../v1/systemone."
    return Failure("rejected", said, advice=advice)
