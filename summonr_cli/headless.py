"""A run with nobody to ask: the reply on stdout, progress on stderr, and an exit code."""

from __future__ import annotations

from typing import Any

from summonr import Agent, Result, SummonrError, events
from summonr.endpoint import remember
from summonr.session import RunLog, sweep
from summonr_cli.flags import Flags
from summonr_cli.output import say_json
from summonr_cli.progress import Progress
from summonr_cli.signals import on_signal


def run_headless(agent: Agent, task: Any, flags: Flags) -> int:
    progress = Progress(agent)
    with RunLog(agent.config) as log, on_signal(agent.cancel) as signals:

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
            if error.result:
                _write_reports(error.result, flags)
            raise
    _write_reports(result, flags)
    if signals:
        return 128 + signals[0]
    if result.ok and result.usage.total:
        remember(agent.endpoint, agent.config)
    sweep(agent.config, keep=agent.session)
    return result.exit_code


def _write_reports(result: Result[Any], flags: Flags) -> None:
    for path in flags.report:
        result.write_report(path)
