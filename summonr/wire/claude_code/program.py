"""One `claude` process, and the lines of JSON that go in and come out."""

import asyncio
import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from summonr.config import Config
from summonr.endpoint import Endpoint, thinking
from summonr.errors import ConfigError, ProviderError, WorkspaceError
from summonr.messages import Request, clean
from summonr.wire.codec import Json
from summonr.workspace.process import Process

SERVER = "summonr"

_FLAGS = (
    *("-p", "--verbose", "--include-partial-messages", "--strict-mcp-config"),
    *("--input-format", "stream-json", "--output-format", "stream-json"),
    *("--tools", "", "--setting-sources", "", "--permission-prompt-tool", "stdio"),
    *("--system-prompt-snapshot", "off"),
    *("--mcp-config", json.dumps({"mcpServers": {SERVER: {"type": "sdk", "name": SERVER}}})),
)
_UNLIMITED = "2000000000"
# Each switches off something that would go around summonr's policy, limits or journal.
_ENV = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # It would read any file that a prompt names as @path.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "DISABLE_AUTO_COMPACT": "1",
    "ENABLE_TOOL_SEARCH": "false",
    "MAX_MCP_OUTPUT_TOKENS": _UNLIMITED,
    "MCP_TOOL_TIMEOUT": _UNLIMITED,  # A call may wait for a person's approval.
}
# Claude Code prefers each of these to its sign-in, and each is billed by the token.
_METERED = {
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR"),
    *(f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY")),
    *("CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD"),
}
_SHOWN_BYTES = 600


class Program:
    """Starts at once. Every method belongs to the loop that started it."""

    def __init__(
        self, endpoint: Endpoint, config: Config, request: Request, resume: str | None
    ) -> None:
        self._idle_secs = endpoint.idle_timeout_secs or config.limit.local_wait_secs
        self._exit_secs = config.limit.claude_exit_secs
        self._loop = asyncio.get_running_loop()
        self._lines = asyncio.StreamReader(config.limit.reply_bytes)
        self._stderr = b""
        argv = [*_command(endpoint), *([f"--resume={resume}"] if resume else [])]
        self._files = tempfile.TemporaryDirectory(prefix="summonr-claude-")
        prompt = Path(self._files.name, "system.md")
        prompt.write_text(clean(request.prefix.system), "utf-8")
        try:
            self._process = Process(
                [*argv, "--system-prompt-file", str(prompt)],
                config,
                cwd=request.workspace or Path.cwd(),  # It tells the model where it was started.
                env=_environment(endpoint),
                stdout=self._take,
                stderr=self._take_stderr,
                interactive=True,
            )
        except WorkspaceError as error:
            self._files.cleanup()
            raise ConfigError(f"{error} Install Claude Code again.") from None
        self._exit = self._loop.create_task(self._process.exit())
        self._exit.add_done_callback(lambda _: self._lines.feed_eof())

    def _take(self, data: bytes) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._feed, data)

    def _feed(self, data: bytes) -> None:
        if not self._exit.done():
            self._lines.feed_data(data)

    def _take_stderr(self, data: bytes) -> None:
        self._stderr = (self._stderr + data)[-_SHOWN_BYTES:]

    def send(self, line: Json) -> None:
        self._process.send(json.dumps(line).encode() + b"\n")

    async def receive(self) -> Json:
        try:
            async with asyncio.timeout(self._idle_secs):
                while line := await self._lines.readline():
                    if line.startswith(b"{"):  # A wrapper script may print other things.
                        return dict(json.loads(line))
        except TimeoutError:
            raise ProviderError(
                f"Claude Code sent nothing for {self._idle_secs:g} s. If it is only slow, raise "
                "idle_timeout_secs on the endpoint.",
                kind="cut",
            ) from None
        said = self._stderr.decode(errors="replace").strip().rstrip(".")
        raise ProviderError(
            f"Claude Code ended with status {self._process.status} before it had answered"
            f"{': ' if said else ''}{said}. Check that `claude` runs, and update it.",
            kind="cut",
        )

    async def finish(self) -> None:
        """Let it exit by itself, which is when it completes its stored session."""
        self._process.send(b"")
        await self._process.exit(self._exit_secs)

    def stop(self) -> None:
        """End it and all that it started. Not async, as a closing loop cancels every `await`."""
        self._exit.cancel()
        self._process.stop()
        self._files.cleanup()

    async def aclose(self) -> None:
        self.stop()
        await self._process.end()


def _command(endpoint: Endpoint) -> list[str]:
    name = os.path.expanduser(endpoint.base_url or "claude")
    if not (program := shutil.which(name)):
        raise ConfigError(
            f"Cannot find the program '{name}'. Install Claude Code and run `claude auth "
            "login`, or give its path as base_url under [endpoint.claude]."
        )
    argv = [os.path.abspath(program), *_FLAGS]
    if endpoint.model not in ("", "default"):
        argv.append(f"--model={endpoint.model}")
    if level := thinking(endpoint).level:
        argv.append(f"--effort={level}")
    return argv


def on_the_plan(env: dict[str, str], endpoint_keys: Iterable[str]) -> dict[str, str]:
    """`env` without what is billed by the token, unless the endpoint names it as its key."""
    metered = {name for name in _METERED if env.get(name)}
    if not metered or not metered.isdisjoint(endpoint_keys):
        return env
    # A key's URL, headers and models go with it, or its host would get the plan's token.
    return {k: v for k, v in env.items() if k not in metered and not k.startswith("ANTHROPIC_")}


def _environment(endpoint: Endpoint) -> dict[str, str]:
    env = on_the_plan(os.environ | _ENV, endpoint.env_keys)
    if endpoint.effort == "none" and not thinking(endpoint).level:
        env["MAX_THINKING_TOKENS"] = "0"
    if endpoint.max_tokens:
        env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(endpoint.max_tokens)
    return env
