"""`Agent`: puts the parts together, and gives the sync and async ways in."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from summonr import extend, runtime, wire
from summonr.budget import Budget
from summonr.config import Config, expect, instance
from summonr.endpoint import Effort, Endpoint, choose
from summonr.engine import compact
from summonr.engine.conversation import Conversation, open_site
from summonr.engine.meter import Meter
from summonr.engine.prompt import Attachment, attach
from summonr.engine.run import Run
from summonr.engine.streams import AsyncStream, Feed, OnEvent, Stream
from summonr.engine.supervise import Turnstile, supervise
from summonr.errors import ConfigError
from summonr.events import Finished, Started
from summonr.messages import Role, clean
from summonr.policy import Policy
from summonr.ports import Answer, Approve, Extension
from summonr.result import Result
from summonr.session import Session
from summonr.tools import builtin
from summonr.tools.shape import Shape
from summonr.tools.tool import Tool, tool
from summonr.work.task import Prompt, Task
from summonr.work.workflow import Workflow

if TYPE_CHECKING:
    from typing import Unpack

    from summonr.extend.hooks import Hooks
    from summonr.tracing import Tracer
    from summonr.undo import Undone
    from summonr.work.checked import Options
    from summonr.work.goal import GoalOptions

T = TypeVar("T")
Attachments = Iterable[Attachment]
_Job = Callable[[Conversation], Awaitable[None]]
_KEEP: Any = object()
_ALWAYS_SEATED: tuple[Role, ...] = ("implement", "judge", "summary")


class Agent:
    """A coding agent in a workspace. It holds one session, so each run continues the last.

    Args:
        endpoint: An `Endpoint` or a name. By default, the one that the user has set up.
        model: Replaces the endpoint's model.
        effort: Replaces the endpoint's reasoning effort.
        workspace: The folder to work in; the current one by default.
        tools: `Tool`s, plain functions or extensions, added to the built-in tools.
        builtin_tools: The built-in tools to keep, by name. `None` keeps all.
        instructions: Added to the system prompt.
        policy: What may run. It is merged with the policy files, and the strictest wins.
        workflow: An endpoint for each role, or the name of a saved workflow.
        budget: Caps on dollars, tokens and seconds.
        session: A session to continue, or its name, id or a prefix of its id.
        config: The settings. By default the user's files are loaded.
        hooks: Functions or commands that run at fixed points, as well as those in the config.
        approve: Says whether a call that needs approval may run. Without it, none does.
        answer: Is asked for a password or a form, and returns `None` to decline.
        on_event: Sees each event of each run. In a notebook, the default draws them in the cell.
        variables: Live objects, by name, for the model to work on with a `python` tool.
        tracer: Records each run as OpenTelemetry spans.
    """

    _attended = True

    def __init__(
        self,
        endpoint: Endpoint | str | None = None,
        *,
        model: str | None = None,
        effort: Effort | None = None,
        workspace: str | os.PathLike[str] | None = None,
        tools: Iterable[Tool | Extension | Callable[..., Any]] = (),
        builtin_tools: Iterable[str] | None = None,
        instructions: str | None = None,
        policy: Policy | None = None,
        workflow: Workflow | str | None = None,
        budget: Budget | None = None,
        session: Session | str | None = None,
        config: Config | None = None,
        hooks: Hooks | Mapping[str, Any] | None = None,
        approve: Approve | None = None,
        answer: Answer | None = None,
        on_event: OnEvent | None = None,
        variables: Mapping[str, object] | None = None,
        tracer: Tracer | None = None,
    ) -> None:
        self.workspace = _folder(workspace)
        config = instance("config", config, Config) or Config.load()
        self.config = extend.narrowed(config, self.workspace)
        self.budget: Budget = instance("budget", budget, Budget) or Budget()
        self.approve: Approve | None = instance("approve", approve, Callable)
        self.answer: Answer | None = instance("answer", answer, Callable)
        self.on_event: OnEvent | None = instance("on_event", on_event, Callable)
        self.tracer = tracer
        if tracer is not None:
            from summonr.tracing import Tracer

            instance("tracer", tracer, Tracer)
        self._instructions = clean(instance("instructions", instructions, str) or "")
        self._builtin = builtin.chosen(builtin_tools)
        self._tools, self._given_extensions = _sort_tools(tools)
        self._hooks = hooks
        self.variables: dict[str, object] = dict(instance("variables", variables, Mapping) or {})
        self.draws = False
        """Whether a run is drawn in the notebook cell that calls it. In a kernel it starts on."""
        if variables is not None or "ipykernel" in sys.modules:
            self._join_notebook()
        self._steering: deque[str] = deque()
        self._turnstile = Turnstile()
        self._seats: dict[Role, Endpoint] = {}

        instance("session", session, Session, str)
        if isinstance(session, str):
            session = Session.load(session, self.config)
        self.session: Session = session or Session.new(self.workspace, self.config)

        self._closers: list[Callable[[], None]] = []
        self._unload: Callable[[], None] = lambda: None
        self._finalizer = weakref.finalize(self, _call_all, self._closers)
        self._seat(endpoint, model, effort, self.config.workflow if workflow is None else workflow)
        self._set_policy(policy)

    def __repr__(self) -> str:
        return f"<Agent {self.endpoint.model} in {self.workspace}, session {self.session.short_id}>"

    @functools.cached_property
    def extensions(self) -> list[Extension]:
        """The skills, hooks, servers and so on that apply here. They load on first use."""
        loaded = extend.load(self.config, self.workspace, self._hooks, given=self._given_extensions)
        self._closers += (extension.close for extension in loaded)
        return loaded

    # Running

    @overload
    def run(self, task: str | Task, *, attachments: Attachments = ()) -> Result[None]: ...
    @overload
    def run(
        self, task: str | Task, *, output: type[T], attachments: Attachments = ()
    ) -> Result[T]: ...
    def run(
        self, task: str | Task, *, output: Any = None, attachments: Attachments = ()
    ) -> Result[Any]:
        """Run a prompt, a `Goal` or `Steps`. It also works inside a running event loop.

        Args:
            task: What to do.
            output: A type for the answer, which is then validated into `Result.output`.
            attachments: Files and images, by path or as bytes, to send with the prompt.
        """
        return self._wait(self._job(task, output, attachments))

    @overload
    async def arun(self, task: str | Task, *, attachments: Attachments = ()) -> Result[None]: ...
    @overload
    async def arun(
        self, task: str | Task, *, output: type[T], attachments: Attachments = ()
    ) -> Result[T]: ...
    async def arun(
        self, task: str | Task, *, output: Any = None, attachments: Attachments = ()
    ) -> Result[Any]:
        """`run`, on the caller's event loop."""
        return await self._await(self._job(task, output, attachments))

    def stream(
        self, task: str | Task, *, output: Any = None, attachments: Attachments = ()
    ) -> Stream:
        """`run` as an iterator of events. The last is `Finished`; leaving early cancels the run."""
        return self._stream(self._job(task, output, attachments), self.on_event)

    def astream(
        self, task: str | Task, *, output: Any = None, attachments: Attachments = ()
    ) -> AsyncStream:
        """`stream`, for `async for`."""
        job = self._job(task, output, attachments)
        return AsyncStream(functools.partial(self._execute, job), self.on_event)

    def run_goal(self, objective: str, **options: Unpack[GoalOptions]) -> Result[None]:
        """Work until the check passes and the judge agrees: `run(Goal(objective, ...))`."""
        from summonr.work.goal import Goal

        return self.run(Goal(objective, **options))

    async def arun_goal(self, objective: str, **options: Unpack[GoalOptions]) -> Result[None]:
        """`run_goal`, on the caller's event loop."""
        from summonr.work.goal import Goal

        return await self.arun(Goal(objective, **options))

    def run_steps(self, plan: str | os.PathLike[str], **options: Unpack[Options]) -> Result[None]:
        """Work through a numbered plan, given as a file or as text: `run(Steps(plan, ...))`."""
        from summonr.work.steps import Steps

        return self.run(Steps(plan, **options))

    async def arun_steps(
        self, plan: str | os.PathLike[str], **options: Unpack[Options]
    ) -> Result[None]:
        """`run_steps`, on the caller's event loop."""
        from summonr.work.steps import Steps

        return await self.arun(Steps(plan, **options))

    def steer(self, text: str) -> None:
        """Add a message to the run, before its next request. Any thread may call this."""
        self._steering.append(self.redact(expect("text", text, str)))

    def unsent(self) -> list[str]:
        """Take back the steered messages that no request carried. Else the next run sends them."""
        return [self._steering.popleft() for _ in range(len(self._steering))]

    def cancel(self) -> None:
        """End the run, if there is one, as `cancelled`. Any thread may call this."""
        if claim := self._turnstile.claim:
            claim.cancel()

    # Between runs

    def undo(self) -> Undone:
        """Take back the last turn: its changes to files, and its part of the conversation."""
        return runtime.run_sync(self.aundo())

    async def aundo(self) -> Undone:
        from summonr.undo import undo

        return await self._rewind(undo)

    def redo(self) -> Undone:
        """Bring back the turn that `undo` last took."""
        return runtime.run_sync(self.aredo())

    async def aredo(self) -> Undone:
        from summonr.undo import redo

        return await self._rewind(redo)

    def compact(self) -> Result[None]:
        """Replace the conversation so far with a summary. The journal keeps all of it."""
        return self._wait(compact.compact)

    async def acompact(self) -> Result[None]:
        return await self._await(compact.compact)

    def redact(self, text: str) -> str:
        """`text` without the secrets that this agent knows of."""
        return self._site.redactor.redact(text)

    def configure(
        self,
        *,
        endpoint: Endpoint | str | None = None,
        model: str | None = None,
        effort: Effort | None = None,
        workflow: Workflow | str | None = _KEEP,
        policy: Policy | None = _KEEP,
    ) -> None:
        """Change what is given and keep the rest. A new endpoint brings its model and effort."""
        self._turnstile.refuse_if_busy()
        if endpoint or model or effort or workflow is not _KEEP:
            workflow = self.workflow if workflow is _KEEP else workflow
            self._seat(endpoint or self.endpoint, model, effort, workflow)
            self._site.redactor.refresh()
        if policy is not _KEEP:
            old = self._site
            self._set_policy(policy)
            old.shell.close()  # Its jobs must not live on under the old rules.

    def close(self) -> None:
        """End the agent's run, jobs and servers. Dropping an agent ends the last two as well."""
        self.cancel()
        _call_all(self._closers)

    async def aclose(self) -> None:
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    # The parts

    def _join_notebook(self) -> None:
        from summonr.notebook import dialogs, extensions, in_kernel

        self._given_extensions += extensions(self.variables)
        self.draws = self._attended and in_kernel()
        if self.draws:
            self.approve = self.approve or dialogs.approve
            self.answer = self.answer or dialogs.answer

    def _watcher(self) -> contextlib.AbstractContextManager[OnEvent | None]:
        """Who sees a run's events: `on_event`, or else the notebook cell that called."""
        if self.on_event or not self.draws:
            return contextlib.nullcontext(self.on_event)
        from summonr.notebook.cell import Cell

        return Cell(self.config.limit)

    def _seat(
        self,
        endpoint: Endpoint | str | None,
        model: str | None,
        effort: Effort | None,
        workflow: Workflow | str | None,
    ) -> None:
        instance("endpoint", endpoint, Endpoint, str)
        instance("workflow", workflow, Workflow, str)
        choice = choose(endpoint, self.config, model=model, effort=effort)
        if isinstance(workflow, str):
            workflow = Workflow.named(workflow, self.config)
        seats = workflow.seats(self.config, effort) if workflow else {}
        self.choice, self.endpoint, self.workflow = choice, choice.endpoint, workflow
        self._notes = choice.notes
        self._seats.clear()  # In place, because the site reads it to know which keys to hide.
        self._seats |= dict.fromkeys(_ALWAYS_SEATED, self.endpoint) | seats
        unload, self._unload = self._unload, wire.keep_loaded(self._seats.values())
        self._closers.append(self._unload)
        unload()  # After the new hold, so that an embedded model which stays is not loaded again.

    def _set_policy(self, policy: Policy | None) -> None:
        policy = instance("policy", policy, Policy) or Policy()
        self.policy: Policy = policy.merged(self.config, self.workspace)
        self._site = open_site(
            self.workspace, self.config, self.policy, self.session.id, self._seats.values()
        )
        self._closers.append(self._site.shell.close)

    def _job(self, task: str | Task, output: Any, attachments: Attachments) -> _Job:
        """Check a run's arguments now, before anything starts."""
        if not isinstance(task, Task):
            task = Prompt(instance("task", task, str, Task))
        parts = attach(attachments, self._site)
        shape = None if output is None else Shape[Any](output)

        async def job(conversation: Conversation) -> None:
            if shape:
                from summonr.work.answer import TypedAnswer

                conversation.extensions.append(TypedAnswer(shape, conversation.run))
            await task.perform(conversation, parts)

        return job

    def _stream(self, job: _Job, on_event: OnEvent | None) -> Stream:
        self._turnstile.refuse_to_block()
        return Stream(functools.partial(self._execute, job), on_event)

    def _wait(self, job: _Job) -> Result[Any]:
        with self._watcher() as on_event:
            if on_event is None:
                self._turnstile.refuse_to_block()
                return runtime.run_sync(self._execute(job, Feed()))
            with self._stream(job, on_event) as events:
                (result,) = (event.result for event in events if isinstance(event, Finished))
            return result

    async def _await(self, job: _Job) -> Result[Any]:
        with self._watcher() as on_event:
            if on_event is None:
                return await self._execute(job, Feed())
            async with AsyncStream(functools.partial(self._execute, job), on_event) as events:
                (result,) = [event.result async for event in events if isinstance(event, Finished)]
            return result

    async def _execute(self, job: _Job, feed: Feed) -> Result[Any]:
        if self.tracer:
            return await self.tracer.trace(functools.partial(self._perform, job), feed, self._seats)
        return await self._perform(job, feed)

    async def _perform(self, job: _Job, feed: Feed) -> Result[Any]:
        async with self._turnstile.enter(feed) as claim:
            run = Run(
                session=self.session,
                site=self._site,
                seats=self._seats,
                meter=Meter(self.config, self.budget),
                feed=feed,
                steering=self._steering,
                approve=self.approve,
                answer=self.answer,
            )
            for seat in self._seats.values():
                run.meter.token_prices(seat)  # An unpriced seat is refused before any is paid.
            with self.session.writing(run.warn):
                result = await supervise(run, claim, self._converse(run, job))
        feed.emit(Finished(result))
        return result

    async def _converse(self, run: Run, job: _Job) -> None:
        conversation = Conversation(run, self.extensions)
        endpoint = conversation.endpoint
        run.emit(Started(self.session.id, endpoint.name, endpoint.model))
        notes, self._notes = self._notes, ()
        for note in notes:
            run.warn(note)
        if os.path.isdir(self.config.home / "set-aside"):  # A goal was killed during its check.
            from summonr.work.aside import recover

            await runtime.to_the_end(
                runtime.in_thread(recover, self.workspace, self.config, run.warn)
            )
        tools = [*builtin.tools(endpoint, self._builtin), *self._tools]
        await conversation.equip(tools, self._instructions, builtin.NAMES - self._builtin)
        await job(conversation)

    async def _rewind(self, step: Callable[..., Undone]) -> Undone:
        async with self._turnstile.enter(Feed()):
            return await runtime.to_the_end(runtime.in_thread(step, self.session))


class Unattended(Agent):
    """One of a fleet's or a team's many. In a notebook, it gets no panel and no dialogs."""

    _attended = False


def _folder(workspace: str | os.PathLike[str] | None) -> Path:
    instance("workspace", workspace, str, os.PathLike)
    try:
        folder = Path(workspace or ".").expanduser().resolve()
    except FileNotFoundError:
        raise ConfigError("The current folder no longer exists. Name a workspace.") from None
    if not os.path.isdir(folder):
        raise ConfigError(f"The workspace {folder} is not a folder. Create it, or name another.")
    return folder


def _sort_tools(given: Iterable[Any]) -> tuple[list[Tool], list[Extension]]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ConfigError(f"`tools` must be a list, not {type(given).__name__}.")
    tools: dict[str, Tool] = {}
    extensions = []
    for item in given:
        if isinstance(item, Extension):
            extensions.append(item)
        elif (made := item if isinstance(item, Tool) else tool(item)).name in tools:
            raise ConfigError(f"Two tools are named '{made.name}'. Use tool(function, name=...).")
        else:
            tools[made.name] = made
    return list(tools.values()), extensions


def _call_all(closers: Sequence[Callable[[], None]]) -> None:
    for close in closers:
        close()
