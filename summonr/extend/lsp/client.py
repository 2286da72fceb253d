"""One running language server: its handshake, its open files and the questions put to it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import convert, structs

from summonr import runtime
from summonr.config import Config
from summonr.extend.lsp import protocol
from summonr.extend.lsp.protocol import Diagnostic, Location, Position
from summonr.extend.lsp.rpc import Refused, Rpc
from summonr.extend.lsp.settings import Settings
from summonr.extend.variables import filled, project_variable
from summonr.workspace.sandbox import Sandbox

if TYPE_CHECKING:
    from summonr.policy import Policy

_ASK_AGAIN = (-32801, -32802)  # The text changed meanwhile; the server is still loading.
_IGNORED = (
    "client/registerCapability",
    "client/unregisterCapability",
    "window/workDoneProgress/create",
    "window/showMessageRequest",
    "workspace/diagnostic/refresh",
)


@contextlib.asynccontextmanager
async def connect(
    settings: Settings,
    root: Path,
    config: Config,
    policy: Policy,
    env: Mapping[str, str],
    session_id: str,
) -> AsyncIterator[Client]:
    here = project_variable(root)
    split = structs.replace(settings, command=settings.argv(), args=[])  # A path may hold spaces.
    settings = Settings(**filled(structs.asdict(split), here))
    argv, env = settings.argv(), {**env, **here, **settings.env}
    if policy.sandbox:  # Many servers run a project's build scripts, which the model can write.
        sandbox = Sandbox(root, config)
        argv, env = sandbox.wrap(argv, env, policy, session_id)
    client = Client(settings, root, config, argv, env)
    try:
        await client.initialize()
        yield client
    finally:
        await client.rpc.aclose()


class _Document:
    def __init__(self, text: str) -> None:
        self.text, self.version = text, 1
        self.pushed: list[Diagnostic] | None = None
        """What the server has sent, unasked, about this text."""
        self.reported: list[Diagnostic] | None = None
        """What `diagnose` last found in this text."""


class Client:
    def __init__(
        self,
        settings: Settings,
        root: Path,
        config: Config,
        argv: list[str],
        env: Mapping[str, str],
    ) -> None:
        self._settings, self._root, self._limit = settings, root, config.limit
        self._folders = [{"uri": root.as_uri(), "name": root.name}]
        self._can: dict[str, Any] = {}
        self._open: dict[Path, _Document] = {}
        self._turn = asyncio.Lock()
        handlers = dict.fromkeys(_IGNORED, lambda _: None) | {
            "textDocument/publishDiagnostics": self._published,
            "workspace/configuration": self._configuration,
            "workspace/workspaceFolders": lambda _: self._folders,
        }
        self.rpc = Rpc(argv, config, root, env, handlers)

    async def initialize(self) -> None:
        params = {
            "processId": None,  # From inside a sandbox, this process would look dead.
            "clientInfo": {"name": "summonr"},
            "rootUri": self._root.as_uri(),
            "workspaceFolders": self._folders,
            "initializationOptions": self._settings.options,
            "capabilities": protocol.CAPABILITIES,
        }
        result = await self.rpc.request("initialize", params)
        self._can = convert(result, protocol.Initialized).capabilities
        self.rpc.notify("initialized", {})
        if settings := self._settings.settings:
            self.rpc.notify("workspace/didChangeConfiguration", {"settings": settings})

    async def diagnose(self, path: Path, text: str) -> list[Diagnostic] | None:
        """The file's problems, or `None` if the server said nothing of it in time."""
        async with self._turn:
            await self._refresh(path)
            return await self._diagnostics(path, text)

    async def compare(
        self, path: Path, old: str | None, new: str
    ) -> tuple[list[Diagnostic], list[Diagnostic]]:
        """The problems before and after an edit. `old` is `None` for a new file."""
        async with self._turn:
            await self._refresh(path)
            known = self._open.get(path)
            before = known.reported if known and known.text == old else None
            if old is None:
                created = {"changes": [{"uri": path.as_uri(), "type": 1}]}
                self.rpc.notify("workspace/didChangeWatchedFiles", created)
            elif before is None:
                before = await self._diagnostics(path, old)
            return before or [], await self._diagnostics(path, new) or []

    async def locate(self, what: str, path: Path, text: str, at: Position) -> list[Location] | None:
        """A symbol's `definition` or `references`, or `None` if this server cannot find them."""
        if not self._offers(f"{what}Provider"):
            return None
        async with self._turn:
            await self._refresh(path)
            self._show(path, text)
            more = {"context": {"includeDeclaration": True}} if what == "references" else {}
            found = await self._ask(what, path, position=at, **more) or []
        return convert(found if isinstance(found, list) else [found], list[Location])

    def _offers(self, capability: str) -> bool:
        return self._can.get(capability) not in (None, False)

    async def _diagnostics(self, path: Path, text: str) -> list[Diagnostic] | None:
        document = self._show(path, text)
        if self._offers("diagnosticProvider"):
            pulled = convert(await self._ask("diagnostic", path) or {}, protocol.Report).items
            document.reported = list(dict.fromkeys([*pulled, *(document.pushed or [])]))
            return document.reported
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._limit.lsp_push_secs):
                await self._settled(document)
        document.reported = document.pushed or []
        return document.pushed

    async def _settled(self, document: _Document) -> None:
        """Wait for a push, then for quiet: many servers send syntax first and types later."""
        seen = None
        while seen is None or seen is not document.pushed:
            seen = document.pushed
            await asyncio.sleep(self._limit.lsp_settle_secs / (10 if seen is None else 1))
            self.rpc.check()

    async def _ask(self, method: str, path: Path, **params: object) -> Any:
        params["textDocument"] = {"uri": path.as_uri()}
        while True:
            try:
                return await self.rpc.request(f"textDocument/{method}", params)
            except Refused as refusal:
                if refusal.code not in _ASK_AGAIN:
                    raise
            await asyncio.sleep(self._limit.lsp_settle_secs)

    async def _refresh(self, subject: Path) -> None:
        """A server trusts its copy of an open file, which a command may since have changed."""
        paths = [path for path in self._open if path != subject]
        most = self._limit.lsp_file_bytes
        texts = await runtime.in_thread(lambda: [protocol.read_text(p, most) for p in paths])
        excess = len(paths) + 1 - self._limit.lsp_open_files
        for index, (path, text) in enumerate(zip(paths, texts, strict=True)):
            if text is None or index < excess:
                del self._open[path]
                self._tell("didClose", path)
            else:
                self._show(path, text)

    def _show(self, path: Path, text: str) -> _Document:
        if (document := self._open.pop(path, None)) is None:
            document, language = _Document(text), self._settings.language(path)
            self._tell("didOpen", path, {"languageId": language, "version": 1, "text": text})
        elif document.text != text:
            document.text, document.version = text, document.version + 1
            document.pushed = document.reported = None
            version = {"version": document.version}
            self._tell("didChange", path, version, contentChanges=[{"text": text}])
            sync = self._can.get("textDocumentSync")
            if isinstance(sync, dict) and sync.get("save") not in (None, False):
                self._tell("didSave", path, text=text)
        self._open[path] = document  # Last, as the one used most recently.
        return document

    def _tell(
        self, method: str, path: Path, about: Mapping[str, object] = {}, **params: object
    ) -> None:
        params["textDocument"] = {"uri": path.as_uri(), **about}
        self.rpc.notify(f"textDocument/{method}", params)

    def _published(self, params: object) -> None:
        push = convert(params, protocol.Published)
        path = protocol.path_of(push.uri)
        document = self._open.get(path) if path else None
        if document and push.version in (None, document.version):
            document.pushed = push.diagnostics

    def _configuration(self, params: object) -> list[Any]:
        values = []
        for item in convert(params, protocol.Configuration).items:
            value: Any = self._settings.settings
            for key in item.section.split(".") if item.section else ():
                value = value.get(key) if isinstance(value, dict) else None
            values.append(value)
        return values
