"""What a server's error means. The body decides: servers disagree about statuses."""

import contextlib
import re
import time
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from summonr.endpoint import Endpoint
from summonr.errors import AuthError, Fault, ProviderError, SummonrError

Kind = Fault | Literal["auth"]
_SHOWN_CHARS = 600

# The first match wins. Rate limits come before overflow, since both speak of too many tokens.
_PATTERNS: dict[Kind, str] = {
    "quota": r"insufficient.(quota|balance|credits)|credit balance|billing_(error|hard_limit)"
    r"|spend_limit|organization_usage_limit|api usage limits|exceeded_current_quota|余额不足"
    r"|out of credits|spending.limit|arrearage|usage limit for this billing|usage_not_included",
    "rate_limited": r"rate.?limit|too many requests|resource.exhausted|throttl|usage_limit"
    r"|tokens per (min|day)",
    "overflow": r"context.(length|size|window|limit)|(prompt|input) (is )?too long"
    r"|prompt exceeds max|max_prompt_tokens_exceeded"
    r"|maximum prompt length|input token count.{0,40}exceeds|prompt token count.{0,40}exceeds"
    r"|reduce the length of the messages|exceeded model token limit|range of input length"
    r"|maximum model length|too many (input )?tokens|request_too_large",
    "auth": r"(invalid|incorrect).(x-)?api.key|api.key.(not.valid|invalid)|authentication_error",
    "signature": r"(thinking|thought).{0,80}signature|signature.{0,80}(thinking|thought)"
    r"|(invalid|corrupt\w*|bad|foreign) .?signature|encrypted.content|item.{0,20}'rs_"
    r"|thinking.{0,60}cannot be modified|reasoning\w*.{0,40}(unsupported|not permitted)",
    "refusal": r"content.(filter|policy|management)|data.?inspection.?failed|invalid_prompt"
    r"|(bio|cyber)_policy|policy_violation",
    "media": r"\bimages?\b|image_(url|parse)|input_image|multi.?modal|\bvision\b|media.type",
    "overloaded": r"overloaded|server_error|\bapi_error|temporarily unavailable",
}
# Alibaba words its limit on tokens a minute as OpenAI words an empty account.
_THROTTLED = r"error-code#token-limit|(?<!free )allocated quota exceeded"
_CLIENT_FAULT = r"invalid_request|not_found_error|permission_error|data_residency"
_WINDOWS = (
    r'"n_ctx": ?(\d+)',
    r"> ([\d,]+) maximum",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"(?:context (?:length|size|window)|(?:prompt|model) length)"
    r"(?: is| of)?(?: only)? \(?([\d,]{3,})",
    r"(?:tokens allowed \(|limit of |token limit: |should be \[1, )([\d,]{3,})",
)
_STATUSES: dict[int, Kind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    408: "overloaded",
    409: "overloaded",
    413: "overflow",
    429: "rate_limited",
    501: "rejected",
}
_WORDS: dict[Kind, tuple[str, str]] = {
    "auth": ("refused the credential", "Check the key, or run `summonr login {name}`."),
    "unreachable": ("cannot be reached", "Check base_url, the network and any proxy."),
    "overloaded": ("failed", "Try again later, or give the endpoint a fallback."),
    "rate_limited": ("is limiting requests", "Wait, or give the endpoint a fallback."),
    "cut": ("did not finish its reply", "Try again, or give the endpoint a fallback."),
    "overflow": ("has no room for the prompt", "Shorten it, or use a larger context window."),
    "signature": ("refused its earlier reasoning", "Start a new session."),
    "media": ("refused the request", "If the model takes no images, set vision = false."),
    "quota": ("has no credit left", "Add credit, raise the spend limit or use another endpoint."),
    "refusal": ("declined to answer", "Reword the request, or use another model."),
    "rejected": ("refused the request", "Check the endpoint's base_url, wire, model and body."),
}


class Failure(Exception):
    """One attempt that went wrong. `said` is the cause, in the server's words if it gave any."""

    def __init__(self, kind: Kind, said: str, *, advice: str = "") -> None:
        super().__init__(said)
        self.kind: Kind = kind
        self.said = said
        self.advice = advice
        self.passing = kind in ("unreachable", "overloaded", "rate_limited", "cut")
        """Whether the same request may work later."""
        self.status: int | None = None
        self.retry_after: float | None = None
        self.window: int | None = None

    def cause(self, endpoint: Endpoint) -> str:
        host = endpoint.host
        who = f"{endpoint.name} at {host}" if endpoint.name not in ("", host) else host
        status = f" (HTTP {self.status})" if self.status else ""
        said = " ".join(self.said.split())[:_SHOWN_CHARS].rstrip(".")
        return f"{who} {_WORDS[self.kind][0]}{status}{': ' if said else ''}{said}."

    def error(self, endpoint: Endpoint) -> SummonrError:
        advice = self.advice or _WORDS[self.kind][1].format(name=endpoint.name)
        if self.kind == "auth" and not self.advice and endpoint.name in ("", endpoint.host):
            place = " or ".join(endpoint.env_keys) or "Endpoint(api_key=...)"
            advice = f"Put a valid key in {place}."  # `summonr login` needs a name.
        message = f"{self.cause(endpoint)} {advice}"
        if self.kind == "auth":
            return AuthError(message)
        return ProviderError(
            message,
            kind=self.kind,
            status=self.status,
            retry_after=self.retry_after,
            window=self.window,
        )


def classify(
    body: bytes, status: int | None = None, headers: Mapping[str, str] | None = None
) -> Failure:
    """The failure that an error response, or an error event inside a 200, stands for."""
    text, headers = body.decode(errors="replace"), headers or {}
    if text.lstrip().startswith("<"):  # A gateway's page: its markup would match too much.
        title = re.search(r"<title>([^<]*)", text, re.I)
        text = title[1] if title else re.sub(r"<[^<>]*>", " ", text)
    if status and 300 <= status < 400:
        target = headers.get("location", "").partition("?")[0]
        advice = "A key is never sent across a redirect. If you trust that address, set base_url."
        failure = Failure("rejected", f"it redirects to {target}", advice=advice)
    else:
        failure = Failure(_kind(text, status), _message(text))
    failure.status = status
    failure.passing &= headers.get("x-should-retry") != "false"
    failure.retry_after = _retry_after(headers, text)
    if failure.kind == "overflow":
        stated = (found[1] for pattern in _WINDOWS if (found := re.search(pattern, text, re.I)))
        failure.window = next((int(number.replace(",", "") or 0) for number in stated), None)
    return failure


def _kind(text: str, status: int | None) -> Kind:
    if status == 401:
        return "auth"
    if re.search(_THROTTLED, text, re.I):
        return "rate_limited"
    kinds = (kind for kind, pattern in _PATTERNS.items() if re.search(pattern, text, re.I))
    kind = next(kinds, None)
    if status == 429 and kind != "quota":
        return "rate_limited"
    if kind:
        return kind
    if status is None:  # An event: it may carry the status that the response could not.
        code = re.search(r'"(?:code|status)": ?"?([45]\d\d)\b', text)
        status = int(code[1]) if code else 400 if re.search(_CLIENT_FAULT, text) else 500
    return _STATUSES.get(status, "overloaded" if status >= 500 else "rejected")


def _message(text: str) -> str:
    try:
        return _words(msgspec.json.decode(text)) or text
    except (msgspec.DecodeError, RecursionError):
        return text


def _words(value: Any) -> str:
    """The sentence in an error object, with its code, wherever the server has nested them."""
    if isinstance(value, list) and value:
        return _words(value[0])
    if not isinstance(value, dict):
        return value if isinstance(value, str) else ""
    said = _words(value.get("error") or value.get("message") or value.get("detail"))
    if isinstance(value.get("error"), str) and isinstance(value.get("message"), str):
        said = f"{said}: {value['message']}"
    if isinstance(metadata := value.get("metadata"), dict) and "raw" in metadata:
        said = f"{said}: {_message(str(metadata['raw']))}"  # A router quotes its upstream here.
    code = value.get("code")
    return f"{said} ({code})" if said and isinstance(code, str) and code else said


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    if date := headers.get("retry-after"):
        from email.utils import parsedate_to_datetime

        with contextlib.suppress(ValueError):
            return max(0, parsedate_to_datetime(date).timestamp() - time.time())
    found = re.search(r'(?:"retryDelay": ?"|(?:try again|retry) in )(\d+(?:\.\d+)?)(m?)s', text)
    return float(found[1]) / (1000 if found[2] else 1) if found else None
