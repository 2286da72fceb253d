"""The interface's agent, which is replaced when the session or the settings change."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from summonr import Agent, AuthError, Config, Endpoint, Session, Workflow
from summonr.endpoint import Effort, effort_levels, remember, remember_effort
from summonr.endpoint.auth import key_source

NOT_SET_UP = "No endpoint is set up yet. Use /login to add one."


class Seat:
    def __init__(
        self, make: Callable[..., Agent], config: Config, workspace: Path, *, required: bool
    ) -> None:
        self._make, self.workspace = make, workspace
        self.config = config
        """The settings as they are on disk. The agent keeps those that it was built with."""
        self._modules = {"task": True} | config.modules  # A switch waits for the next process.
        self.current: Agent | None = None
        self.rule = ""
        """The rule that chose the endpoint, until the user switches."""
        self.is_planning = False
        self._effort: Effort | None = None
        self._picked_workflow = False
        try:
            self.current = self._build()
            self.rule = self.current.choice.rule
        except AuthError:
            if required:
                raise
        if required:
            self._require_key(self.agent.endpoint, "`summonr login {}`")

    @property
    def agent(self) -> Agent:
        if not self.current:
            raise AuthError(NOT_SET_UP)
        return self.current

    @property
    def effort(self) -> Effort | None:
        return self._effort or self.agent.endpoint.effort

    def reload(self) -> None:
        self.config = Config.load(self.config.home, trust=self.config.trust)

    def switch(self, name: str, model: str | None) -> None:
        """Go on with the same session on another endpoint or model, and start there next time."""
        self._require_key(Endpoint.named(name, self.config), "/login {}")
        if self._knows_endpoints():
            self.agent.configure(endpoint=name, model=model)  # Its jobs and servers keep running.
        else:
            self._replace(endpoint=name, model=model, effort=None)
        self.rule, self._effort = "", None
        remember(self.agent.endpoint, self.config)

    def set_workflow(self, workflow: Workflow | None) -> None:
        if not self._knows_endpoints():
            self.open(self.agent.session)
        self.agent.configure(workflow=workflow)
        self._picked_workflow = True

    def open(self, session: Session | None) -> None:
        """Move to `session`, or to a new one."""
        self._replace(session=session, endpoint=self.agent.endpoint, model=None, effort=self.effort)

    def set_effort(self, effort: Effort) -> None:
        """It takes effect with the next run, so it may be called during one."""
        remember_effort(self.agent.endpoint, effort, self.config)
        self._effort = effort

    def cycle_effort(self, step: int) -> bool:
        if not (levels := effort_levels(self.agent.endpoint)):
            return False
        at = levels.index(self.effort) if self.effort in levels else 0
        self.set_effort(levels[(at + step) % len(levels)])
        return True

    def ready(self) -> Agent:
        """The agent, for a run."""
        if self._effort:
            self.agent.configure(effort=self._effort)
            self._effort = None
        return self.agent

    def plan(self, on: bool) -> None:
        """Turn read-only mode on or off. Policy files that demand it still win."""
        self.agent.configure(policy=dataclasses.replace(self.agent.policy, read_only=on))
        self.is_planning = on

    def close(self) -> None:
        if self.current:
            self.current.close()

    def _require_key(self, endpoint: Endpoint, remedy: str) -> None:
        if key_source(endpoint, self.config) is None:
            raise AuthError(f"{endpoint.name} has no key. Run {remedy.format(endpoint.name)}.")

    def _knows_endpoints(self) -> bool:
        """Whether there is an agent, and no endpoint has been added or moved since it was built."""
        had, has = self.current.config if self.current else None, self.config
        return had is not None and (had.endpoint, had.provider) == (has.endpoint, has.provider)

    def _build(self, **given: Any) -> Agent:
        return self._make(config=dataclasses.replace(self.config, modules=self._modules), **given)

    def _replace(self, **given: Any) -> None:
        if old := self.current:
            given = {"session": old.session, "budget": old.budget} | given
            # A new session starts with the default workflow, unless the user has picked another.
            if given["session"] or self._picked_workflow:
                given["workflow"] = old.workflow or Workflow()
        new = self._build(**given)
        self.close()
        self.current = new
        if self.is_planning:
            self.plan(True)
