"""A run with nobody to ask: the reply on stdout, progress on stderr, and an exit code."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator
from typing import Any

from summonr import Agent, Result, SummonrError, events
from summonr.endpoint import remember
from summonr.session import RunLog, sweep
from summonr_cli.flags import Flags
from summonr_cli.output import say_json
from summonr_cli.progress import Progress


def run_headless(agent: Agent, task: Any, flags: Flags) -> int:
    progress = Progress(agent)
    with RunLog(agent.config) as log, _cancel_on_signal(agent) as signals:

        def show(event: events.Event) -> None:
            log.record(event)
            if flags.as_json:
                say_json(event.to_dict())
            else:
                progress.show(event)

        agent.on_event = show
        try:
            result = agent.run(task, attachments=flags.attach)
        except SummonrError as error:
            if flags.as_json:
                partial = error.result and error.result.to_dict()
                say_json({"type": "error", "message": str(error), "result": partial})
            _write_reports(error.result, flags)
            raise
    _write_reports(result, flags)
    if signals:
        return 128 + signals[0]
    if result.usage.total:
        remember(agent.endpoint, agent.config)
    sweep(agent.config, keep=agent.session)
    return result.exit_code


def _write_reports(result: Result[Any] | None, flags: Flags) -> None:
    for path in flags.report:
        if result:
            result.write_report(path)


@contextlib.contextmanager
def _cancel_on_signal(agent: Agent) -> Iterator[list[int]]:
    """Yields the signals that arrive. Each cancels the run, which then ends in good order."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        agent.cancel()

    wanted = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")]
    # One that the parent ignores, as `nohup` does, stays ignored.
    numbers = [n for n in wanted if n and signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
