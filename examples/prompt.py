"""Ask about the project in the current folder, and then ask a follow-up."""

from summonr import Agent, Policy

agent = Agent(policy=Policy(read_only=True))
print(agent.run("What does this project do?").text)
print(agent.run("Which file should I read first?").text)
