"""`Interface`: takes what the user sends, one thing at a time, and shows what comes of it."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Coroutine, Iterator, Sequence
from typing import Any

from summonr import Agent, Approval, Question, ShellCommand, SummonrError, events
from summonr.endpoint import remember
from summonr.session import RunLog, sweep
from summonr_cli.interface import commands, questions, status
from summonr_cli.interface.completion import Completer
from summonr_cli.interface.composer import Composer
from summonr_cli.interface.dialogs import Picker
from summonr_cli.interface.screen import open_screen
from summonr_cli.interface.seat import NOT_SET_UP, Seat
from summonr_cli.interface.text import ACCENT, DIM, WARN, Line
from summonr_cli.interface.transcript import Transcript
from summonr_cli.signals import on_signal

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class _TurnError(SummonrError):
    """A run failed with its prompt already in the session, so sending it again would repeat it."""


class Interface:
    def __init__(self, seat: Seat, attachments: Sequence[str]) -> None:
        self.seat, self.limit, self._attachments = seat, seat.config.limit, attachments
        self._completer = Completer(seat.workspace, lambda: commands.names(seat), self._files_known)
        self.composer = Composer(
            seat.config,
            submit=self._submit,
            suggest=self._completer.suggest,
            # Without an agent the secrets are unknown, so nothing is stored.
            redact=lambda text: seat.current.redact(text) if seat.current else "",
            hint=self._hint,
            actions={
                "escape": self._interrupt,
                "c-c": self._control_c,
                "<sigint>": self._interrupt,
                "c-d": self.leave,
                "tab": lambda: self._cycle_effort(1),
                "s-tab": lambda: self._cycle_effort(-1),
                "c-o": lambda: self.transcript.unfold(),
                "c-r": lambda: self.spawn(self._search_history()),
                "c-z": lambda: self.screen.app.suspend_to_background(),
            },
        )
        self.screen = open_screen(seat.config, self.composer, self._above, self._below)
        self.transcript = Transcript(self.screen, self.limit)
        self._waiting: deque[str] = deque()
        self._steering: list[str] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._job: asyncio.Task[None] | None = None
        self._running: Agent | None = None
        self._busy: tuple[str, float] | None = None
        self._branch = ""
        self._is_leaving = False
        self.composer.buffer.on_text_changed += self._stay

    async def main(self, prompt: str) -> int:
        loop = asyncio.get_running_loop()

        def leave() -> None:
            loop.call_soon_threadsafe(self.leave)

        self.greet()
        self.screen.flush()  # Before the rows left are measured, or the header would scroll away.
        # A terminal that has gone away gives either error.
        with on_signal(leave) as signals, contextlib.suppress(EOFError, OSError):
            await self.screen.app.run_async(
                lambda: self._start(prompt), set_exception_handler=False
            )
        self._waiting.clear()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        agent = self.seat.current
        if agent and agent.session.turns:
            self.screen.say(f"To go on: summonr --session {agent.session.short_id}", DIM)
        with contextlib.suppress(OSError):
            self.screen.flush()
        sweep(self.seat.config, keep=agent.session if agent else None)
        return 128 + signals[0] if signals else 0

    def leave(self) -> None:
        if not self.screen.app.is_done and self.screen.app.is_running:
            self.screen.app.exit()

    def greet(self) -> None:
        """The header, and the end of the conversation so far."""
        seat = self.seat
        self.screen.show(status.header(seat.current, seat.workspace, seat.rule))
        if not seat.current:
            self.screen.say(NOT_SET_UP, WARN)
            return
        for note in seat.current.choice.notes:  # Before a prompt goes to the wrong provider.
            self.screen.say(note, WARN)
        if seat.current.session.turns:
            self.transcript.recall(seat.current.session)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    @contextlib.contextmanager
    def working(self, label: str = "") -> Iterator[None]:
        """Show a spinner. Its timer is the only one, so an idle interface never wakes."""

        async def spin() -> None:
            while True:
                if not self.screen.dialog:
                    self.screen.redraw()
                await asyncio.sleep(self.limit.spinner_secs)

        began, spinner = time.monotonic(), self.spawn(spin())
        self._busy = label, began
        try:
            yield
        finally:
            self._busy = None
            spinner.cancel()
            self.transcript.end()
            if time.monotonic() - began >= self.limit.bell_after_secs:
                self._ring()

    async def run(self, task: Any = None) -> None:
        """Run a prompt or another task to its end. With none, compact the conversation."""
        agent = self.seat.ready()
        attachments, self._attachments = self._attachments, ()
        with RunLog(agent.config) as log, self.working():

            def show(event: events.Event) -> None:
                log.record(event)
                if isinstance(event, events.Steered):
                    event = self._as_typed(agent, event)
                if not (isinstance(event, events.Notice) and event.text in agent.choice.notes):
                    self.transcript.show(event)

            agent.on_event, agent.approve, agent.answer = show, self.approve, self._answer
            self._running = agent
            turns, is_done = len(agent.session.turns), False
            try:
                run = agent.arun(task, attachments=attachments) if task else agent.acompact()
                result = await run
                is_done = result.ok
            except SummonrError as error:
                if len(agent.session.turns) == turns:
                    raise
                raise _TurnError(str(error)) from error
            finally:
                self._running = None
                self._take_back(agent, resend=is_done)
        if result.ok and result.usage.total:
            remember(agent.endpoint, agent.config)

    # What the user sends

    def _start(self, prompt: str) -> None:
        self.spawn(self._read_branch())
        if prompt and self.seat.current:
            self._submit(prompt)
        else:
            self.composer.restore(prompt)

    def _submit(self, text: str) -> None:
        if not self._job:
            self._job = self.spawn(self._serve(text))
        elif commands.is_immediate(text):
            self.spawn(self._handle(text))
        elif self._running and text[0] not in "/!":
            self._running.steer(self.composer.unfold(text))
            self._steering.append(text)
        else:
            self._waiting.append(text)

    async def _serve(self, text: str) -> None:
        try:
            await self._handle(text)
        finally:
            self._job = self.spawn(self._serve(self._waiting.popleft())) if self._waiting else None
            self._completer.forget()
            self.screen.redraw()
        await self._read_branch()

    async def _handle(self, draft: str) -> None:
        self.transcript.prompt(self.seat.current.redact(draft) if self.seat.current else draft)
        text = self.composer.unfold(draft)
        try:
            if text.startswith("!") and text[1:].strip():
                self.transcript.whole_output = True
                await self.run(ShellCommand(text[1:].strip()))
            elif not await commands.perform(self, text):
                await self.run(text)
        except _TurnError as error:
            self.screen.error(str(error))
            self.screen.say("Your prompt is kept. Say to go on, or /undo takes it back.", DIM)
        except Exception as error:  # Even a bug must not cost the user their session.
            is_known = isinstance(error, SummonrError | OSError)
            self.screen.error(str(error) if is_known else f"{type(error).__name__}: {error}")
            if not self.composer.buffer.text:
                self.composer.restore(draft)

    def _take_back(self, agent: Agent, *, resend: bool) -> None:
        """Deal with what was typed during a run and did not reach it."""
        latest_first = self._steering[::-1]
        self._waiting.extendleft(latest_first[: len(agent.unsent())])
        self._steering.clear()  # The run refused the others, and said why.
        if not resend:
            self._unqueue()

    def _unqueue(self) -> None:
        self.composer.restore("\n".join(self._waiting))
        self._waiting.clear()

    def _as_typed(self, agent: Agent, sent: events.Steered) -> events.Steered:
        """Take a message off the queue, and any refused ones before it. Its pastes stay folded."""
        for taken, draft in enumerate(self._steering, 1):
            if agent.redact(self.composer.unfold(draft)) == sent.text:
                del self._steering[:taken]
                return events.Steered(agent.redact(draft))
        return sent

    def _interrupt(self) -> None:
        if self._running:
            self._running.cancel()
        elif self._job and self._busy:
            self._job.cancel()
            self._unqueue()
            self.screen.say("Interrupted.", WARN)

    def _control_c(self) -> None:
        if self._busy:
            self._interrupt()
        elif self.composer.buffer.text:
            self.composer.buffer.text = ""
        elif self._is_leaving:
            self.leave()
        else:
            self._is_leaving = True

    def _stay(self, _: object) -> None:
        self._is_leaving = False

    def _cycle_effort(self, step: int) -> None:
        try:
            if not self.seat.cycle_effort(step):
                self.screen.say(f"{self.seat.agent.endpoint.model} has no effort setting.", DIM)
        except SummonrError as error:
            self.screen.error(str(error))

    async def _search_history(self) -> None:
        past = dict.fromkeys(reversed(self.composer.buffer.history.get_strings()))
        choices = [(text, [text[: self.screen.width * 2]]) for text in past]
        if text := await self.screen.ask(Picker("Earlier prompts", choices, self.limit.menu_rows)):
            self.composer.restore(text)

    # What a run asks

    async def approve(self, approval: Approval) -> bool:
        await self._get_attention()
        return await questions.approve(self.screen, approval)

    async def _answer(self, question: Question) -> Any:
        await self._get_attention()
        return await questions.answer(self.screen, question, self.limit.menu_rows)

    async def _get_attention(self) -> None:
        self._ring()
        pause = self.limit.typing_pause_secs
        while (wait := self.composer.typed_at + pause - time.monotonic()) > 0:
            await asyncio.sleep(wait)

    def _ring(self) -> None:
        if self.seat.config.notify:
            self.screen.bell()

    # The live area

    def _above(self) -> list[Line]:
        rows = self.transcript.live()
        if self.screen.dialog:
            return [] if self.screen.after_gap else [[]]
        if rows or not self.screen.after_gap:
            rows.append([])
        if self._busy:
            label, began = self._busy
            label, secs = label or self.transcript.activity, time.monotonic() - began
            frame = _SPINNER[int(secs / self.limit.spinner_secs) % len(_SPINNER)]
            rows.append([(ACCENT, f"{frame} {label}"), (DIM, f"  {secs:.0f} s · esc interrupts")])
        queued = [*self._steering, *self._waiting][-self.limit.card_lines :]
        return rows + [[(DIM, f"  queued: {text}")] for text in queued]

    def _below(self) -> list[Line]:
        if menu := self.composer.menu(min(self.limit.menu_rows, self.screen.height // 2)):
            return menu
        if not (agent := self.seat.current):
            return [[]]
        return [[], status.footer(agent, self.seat.effort, self._branch, self.screen.width)]

    def _hint(self) -> str:
        if self._running:
            return "Type to steer"
        if self._is_leaving:
            return "Press ctrl+c again to leave"
        return "Ask anything · / commands · @ files · ! shell"

    def _files_known(self) -> None:
        self.composer.refresh_menu()
        self.screen.redraw()

    async def _read_branch(self) -> None:
        self._branch = await asyncio.to_thread(status.branch_of, self.seat.workspace)
        self.screen.redraw()
