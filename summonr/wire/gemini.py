"""Google's `streamGenerateContent` protocol."""

from typing import Any
from urllib.parse import quote

from msgspec import Raw
from msgspec.json import Decoder, encode

from summonr.messages import Image, Message, Part, Reasoning, Request, Text, ToolCall, ToolSpec
from summonr.wire.codec import Codec, Json, Results, at_most, given, in_base64, words
from summonr.wire.faults import Failure
from summonr.wire.reader import Reader, Shape, counted, failed

# Gemini 3 refuses a call without a signature. Google documents this one for calls it did not make.
_NO_SIGNATURE = "skip_thought_signature_validator"
_LEAST_BUDGET = 128  # The Pro models refuse a smaller thinking budget.


class _Camel(Shape, rename="camel"):
    pass


class _Call(_Camel):
    id: str | None = None
    name: str | None = None
    args: Any = None


class _Part(_Camel):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Content(_Camel):
    parts: list[_Part] | None = None


class _Candidate(_Camel):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None


class _Usage(_Camel):
    prompt_token_count: int = 0
    cached_content_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0


class _Chunk(_Camel):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Usage | None = None
    prompt_feedback: Json | None = None
    error: Any = None


class GeminiReader(Reader):
    decoder = Decoder(_Chunk)
    cut_reasons = ("MAX_TOKENS", "CONTINUATION")
    refusal_reasons = (
        *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"),
        *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
        *("ESCALATION", "PUP_LIMITED_DISABLED", "MODEL_ARMOR"),
    )
    retry_reasons = (
        *("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"),
        *("MALFORMED_RESPONSE", "NO_IMAGE", "IMAGE_OTHER", "OTHER"),
    )

    def take(self, event: _Chunk) -> None:
        if event.error:
            raise failed(event.error)
        if event.prompt_feedback and (reason := event.prompt_feedback.get("blockReason")):
            raise Failure("refusal", str(reason))
        for candidate in (event.candidates or ())[:1]:
            for part in (candidate.content and candidate.content.parts) or ():
                self._part(part)
            if candidate.finish_reason == "MISSING_THOUGHT_SIGNATURE":
                raise Failure("signature", candidate.finish_reason)
            if candidate.finish_reason and candidate.finish_reason != "FINISH_REASON_UNSPECIFIED":
                self.finish, self.ended = candidate.finish_reason, True
                self.explanation = candidate.finish_message or ""
        # Every chunk carries a running count. Building a `Usage` for each would slow the stream.
        if (usage := event.usage_metadata) and (self.ended or self.usage is None):
            output = usage.candidates_token_count + usage.thoughts_token_count
            self.usage = counted(
                usage.prompt_token_count, output, usage.cached_content_token_count, 0
            )

    def _part(self, part: _Part) -> None:
        if call := part.function_call:
            block = self.block(len(self.blocks), ToolCall)
            block.name, block.wire_id = call.name or "", call.id or ""
            block.pieces.append(encode(call.args or {}).decode())
            block.opaque = given(thoughtSignature=part.thought_signature, id=call.id) or None
            return
        if part.text:
            (self.think if part.thought else self.say)(part.text)
        if part.thought_signature:
            block = self.block(None, Reasoning if part.thought else Text)
            block.opaque = {"thoughtSignature": part.thought_signature}


class Gemini(Codec):
    reader = GeminiReader

    def path(self) -> str:
        model = quote(self.endpoint.model.removeprefix("models/"), safe="@")
        return f"/models/{model}:streamGenerateContent?alt=sse"

    def declare(self, tools: list[ToolSpec]) -> list[Json]:
        functions = [
            {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
            for t in tools
        ]
        return [{"functionDeclarations": functions}]

    def user(self, message: Message) -> list[Json]:
        return [{"role": "user", "parts": [_part(part) for part in message.parts]}]

    def assistant(self, message: Message) -> list[Json]:
        parts = [_part(part) for part in message.parts]
        first_call = next((part for part in parts if "functionCall" in part), None)
        if first_call and "gemini-2" not in self.endpoint.model:
            first_call.setdefault("thoughtSignature", _NO_SIGNATURE)
        return [{"role": "model", "parts": parts}]

    def results(self, results: Results) -> list[Json]:
        answers = [
            _naming(call) | {"response": {"error" if result.failed else "output": words(result)}}
            for call, result in results
        ]
        return [{"role": "user", "parts": [{"functionResponse": answer} for answer in answers]}]

    def body(self, request: Request) -> Json:
        return given(
            systemInstruction={"parts": [{"text": self.system}]} if self.system else None,
            tools=self.tools,
            contents=self.history.items,
            generationConfig=given(
                maxOutputTokens=self.max_tokens(), thinkingConfig=self._effort()
            ),
        )

    def _effort(self) -> Json | None:
        thinking = self.thinking
        if thinking.budget == 0 or thinking.off in ("none", "disabled"):
            return {"thinkingBudget": 0}
        if thinking.budget:
            return {"includeThoughts": True, "thinkingBudget": thinking.budget}
        if thinking.level:
            return {"includeThoughts": True, "thinkingLevel": thinking.level.upper()}
        return None

    def cap(self, body: Json, tokens: int) -> None:
        settings = body.setdefault("generationConfig", {})
        at_most(settings, "maxOutputTokens", tokens)
        if settings.get("thinkingConfig", {}).get("thinkingBudget", 0) >= tokens:
            settings["thinkingConfig"]["thinkingBudget"] = max(tokens // 2, _LEAST_BUDGET)


def _naming(call: ToolCall) -> Json:
    """Results match calls by order. An id goes back only to the model that gave one."""
    return given(name=call.name, id=call.wire_id if "id" in (call.opaque or {}) else None)


def _part(part: Part) -> Json:
    if isinstance(part, Image):
        return {"inlineData": {"mimeType": part.media_type, "data": in_base64(part)}}
    signed = given(thoughtSignature=(part.opaque or {}).get("thoughtSignature"))
    if isinstance(part, ToolCall):
        return {"functionCall": _naming(part) | {"args": Raw(part.arguments)}} | signed
    return given(text=part.text, thought=isinstance(part, Reasoning) or None) | signed
