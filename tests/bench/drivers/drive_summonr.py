"""summonr's SDK. Agents share one Endpoint."""

import common
from common import MODEL, PROMPT, URL, main

from summonr import Agent, Endpoint, tool

endpoint = Endpoint(base_url=URL, model=MODEL)
add = tool(common.add, read_only=True)


def once():
    return Agent(endpoint, tools=[add]).run(PROMPT).text


async def stream():
    seen = 0
    async for _ in Agent(endpoint, tools=[add]).astream(PROMPT):
        seen += 1
    return seen


async def swarm():
    return (await Agent(endpoint, tools=[add]).arun(PROMPT)).text


main(once, stream, swarm)
