"""Show a run's tool calls and its reply as they arrive."""

from summonr import Agent, Policy, events

agent = Agent(policy=Policy(read_only=True))
for event in agent.stream("Find one bug in this project, and explain it."):
    match event:
        case events.ToolStarted(tool=name, arguments=arguments):
            print(f"[{name} {arguments}]")
        case events.TextDelta(text=text):
            print(text, end="", flush=True)
        case events.Finished(result=result):
            print(f"\n{result.status}, {result.usage.output} tokens written")
