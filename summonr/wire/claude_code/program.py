"""One `claude` process, and the lines of JSON that go in and come out."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import sys
import tempfile
from asyncio.subprocess import PIPE
from pathlib import Path
from typing import Any

from summonr.config import Config
from summonr.endpoint import Endpoint, thinking
from summonr.errors import ConfigError, ProviderError
from summonr.messages import Request, clean

Json = dict[str, Any]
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
_SHOWN_CHARS = 600


class Program:
    def __init__(self, endpoint: Endpoint, config: Config) -> None:
        self._endpoint = endpoint
        self._limit = config.limit
        self._process: asyncio.subprocess.Process | None = None
        self._files = tempfile.TemporaryDirectory(prefix="summonr-claude-")
        self._stderr = Path(self._files.name, "stderr")

    async def start(self, request: Request, resume: str | None) -> None:
        name = os.path.expanduser(self._endpoint.base_url or "claude")
        if not (program := shutil.which(name)):
            raise ConfigError(
                f"Cannot find the program '{name}'. Install Claude Code and run `claude auth "
                "login`, or give its path as base_url under [endpoint.claude]."
            )
        prompt = Path(self._files.name, "system.md")
        prompt.write_text(clean(request.prefix.system), "utf-8")
        flags, env = self._settings()
        flags += ["--system-prompt-file", str(prompt), *([f"--resume={resume}"] if resume else [])]
        try:
            with self._stderr.open("wb") as stderr:
                self._process = await asyncio.create_subprocess_exec(
                    *(os.path.abspath(program), *_FLAGS, *flags),
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=stderr,
                    cwd=request.workspace,  # It tells the model where it was started.
                    env=os.environ | env,
                    limit=self._limit.reply_bytes,
                    start_new_session=True,
                )
        except OSError as error:
            raise ConfigError(
                f"Cannot start {program}: {error.strerror}. Install Claude Code again."
            ) from None

    def _settings(self) -> tuple[list[str], dict[str, str]]:
        endpoint = self._endpoint
        flags, env = [], dict(_ENV)
        if endpoint.model not in ("", "default"):
            flags.append(f"--model={endpoint.model}")
        if level := thinking(endpoint).level:
            flags.append(f"--effort={level}")
        elif endpoint.effort == "none":
            env["MAX_THINKING_TOKENS"] = "0"
        if endpoint.max_tokens:
            env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(endpoint.max_tokens)
        return flags, env

    def send(self, line: Json) -> None:
        assert self._process and self._process.stdin
        if not self._process.stdin.is_closing():  # `receive` reports why it has gone.
            self._process.stdin.write(json.dumps(line).encode() + b"\n")

    async def receive(self) -> Json:
        assert self._process and self._process.stdout
        secs = self._endpoint.idle_timeout_secs or self._limit.local_wait_secs
        try:
            async with asyncio.timeout(secs):
                while line := await self._process.stdout.readline():
                    if line.startswith(b"{"):  # A wrapper script may print other things.
                        return dict(json.loads(line))
                status = await self._process.wait()
        except TimeoutError:
            raise ProviderError(
                f"Claude Code sent nothing for {secs:g} s. If it is only slow, raise "
                "idle_timeout_secs on the endpoint.",
                kind="cut",
            ) from None
        said = self._stderr.read_text("utf-8", "replace").strip()[-_SHOWN_CHARS:].rstrip(".")
        raise ProviderError(
            f"Claude Code ended with status {status} before it had answered"
            f"{': ' if said else ''}{said}. Check that `claude` runs, and update it.",
            kind="cut",
        )

    async def finish(self) -> None:
        """Let it exit by itself, which is when it completes its stored session."""
        assert self._process and self._process.stdin
        self._process.stdin.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.communicate(), self._limit.claude_exit_secs)

    def kill(self) -> None:
        """End it and all that it started. Not async, as a closing loop cancels every `await`."""
        self._files.cleanup()
        if self._process:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)

    async def aclose(self) -> None:
        self.kill()
        if self._process:
            await self.finish()
            self._process = None
