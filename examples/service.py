"""A web service in which each user has an agent, a home and a workspace of their own.

A task runs in the background. A call that needs approval waits until its user answers.

    pip install fastapi uvicorn
    export SERVICE_USERS='{"a-long-random-token": "one", "another-random-token": "two"}'
    uvicorn --app-dir examples --factory service:from_environment
"""

import asyncio
import contextlib
import json
import os
import secrets
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from summonr import Agent, Approval, Budget, Config, Endpoint, Policy, Session, SummonrError

APPROVAL_SECS = 600
Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


class Account:
    """One user's agent, with its latest task and the approvals that it waits for."""

    def __init__(self, folder: Path, endpoint: Endpoint | str | None) -> None:
        workspace = folder / "workspace"
        workspace.mkdir(parents=True, exist_ok=True)
        config = Config(home=folder / "home")
        self.pending: dict[str, tuple[Approval, asyncio.Future[bool]]] = {}
        self.task: asyncio.Task[dict[str, Any]] | None = None
        self.agent = Agent(
            endpoint,
            workspace=workspace,
            config=config,
            session=Session.open("main", config, workspace=workspace),
            # The roots hold for the file tools, and the sandbox makes them hold for commands.
            policy=Policy(sandbox=True, read_roots=[workspace], ask=["git push", "rm"]),
            budget=Budget(secs=3600),
            approve=self.wait_for_answer,
        )

    async def work(self, prompt: str) -> dict[str, Any]:
        try:
            return (await self.agent.arun(prompt)).to_dict()
        except SummonrError as error:
            return {"status": "error", "reason": str(error)}

    async def wait_for_answer(self, approval: Approval) -> bool:
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self.pending[approval.id] = approval, answer
        try:
            return await asyncio.wait_for(answer, APPROVAL_SECS)
        except TimeoutError:
            return False
        finally:
            self.pending.pop(approval.id, None)

    async def close(self) -> None:
        if self.task:
            self.task.cancel()
            await asyncio.wait([self.task])
        await self.agent.aclose()


def create_app(
    root: Path, users: Mapping[str, str], endpoint: Endpoint | str | None = None
) -> FastAPI:
    """`users` maps each bearer token to the name of a folder under `root`."""
    accounts = {name: Account(root / name, endpoint) for name in set(users.values())}

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.gather(*(account.close() for account in accounts.values()))

    def signed_in(bearer: Bearer) -> Account:
        for token, name in users.items():
            if secrets.compare_digest(token.encode(), bearer.credentials.encode()):
                return accounts[name]
        raise HTTPException(401, "Unknown token.")

    app = FastAPI(lifespan=lifespan)
    User = Annotated[Account, Depends(signed_in)]

    @app.post("/task", status_code=202)
    async def start(user: User, prompt: Annotated[str, Body(embed=True)]) -> None:
        if user.task and not user.task.done():
            raise HTTPException(409, "Your last task is still running.")
        user.task = asyncio.create_task(user.work(prompt))

    @app.get("/task")
    async def outcome(user: User) -> dict[str, Any]:
        if not user.task:
            raise HTTPException(404, "You have started no task.")
        return user.task.result() if user.task.done() else {"status": "running"}

    @app.get("/approvals")
    async def approvals(user: User) -> list[dict[str, Any]]:
        return [approval.to_dict() for approval, _ in user.pending.values()]

    @app.post("/approvals/{id}", status_code=204)
    async def decide(user: User, id: str, allow: Annotated[bool, Body(embed=True)]) -> None:
        if id not in user.pending:
            raise HTTPException(404, "No such approval is waiting for you.")
        user.pending.pop(id)[1].set_result(allow)

    return app


def from_environment() -> FastAPI:
    # Taken out of the environment, which commands inherit.
    return create_app(Path("service-data").resolve(), json.loads(os.environ.pop("SERVICE_USERS")))
