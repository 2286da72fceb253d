"""smolagents' ToolCallingAgent, console output off. It has no async API, so swarms use threads."""

from common import KEY, MAX_ROUNDS, MODEL, PROMPT, URL, add, main
from smolagents import ChatMessageStreamDelta, LogLevel, OpenAIModel, ToolCallingAgent, tool

model = OpenAIModel(MODEL, api_base=URL, api_key=KEY)
tools = [tool(add)]


def agent(**options):
    made = ToolCallingAgent(
        tools, model, max_steps=MAX_ROUNDS, verbosity_level=LogLevel.OFF, **options
    )
    made.logger.console.quiet = True
    return made


def once():
    return agent().run(PROMPT)


def stream():
    seen = 0
    for event in agent(stream_outputs=True).run(PROMPT, stream=True):
        if isinstance(event, ChatMessageStreamDelta):
            seen += bool(event.content)
            if f"stream-{seen}" == MODEL:  # plain text is no final answer here; it would ask again
                break
    return seen


main(once, stream, once)
