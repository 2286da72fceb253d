"""summonr as a Harbor agent, for Terminal-Bench and Harbor's other data sets.

From a clone of summonr, with Harbor and Docker installed:

    PYTHONPATH=examples harbor run --dataset terminal-bench@2.0 \\
        --agent harbor_agent:Summonr --model anthropic/claude-opus-5-5 \\
        --agent-env ANTHROPIC_API_KEY="$ANTHROPIC_API_KEY"

Each task's container gets this clone's code, so a run measures what is checked out.
"""

import json
import shlex
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

CLONE = Path(__file__).resolve().parents[1]
HOME = "/installed-agent"
SUMMONR = f"{HOME}/venv/bin/summonr"
EVENTS = "summonr.jsonl"

# Its own Python and environment, all under HOME, so that the task's are left as they are.
INSTALL = f"""set -eu
export PATH="$PATH:{HOME}/uv" UV_PYTHON_INSTALL_DIR={HOME}/python UV_NO_CACHE=1
command -v uv || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={HOME}/uv sh
cd {HOME}
uv venv --python '>=3.11' venv
uv pip install --python venv ./source
chmod -R a+rX {HOME}
"""


class Summonr(BaseInstalledAgent):
    @staticmethod
    def name() -> str:
        return "summonr"

    def get_version_command(self) -> str:
        return f"{SUMMONR} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "curl", "git"))
        with tempfile.TemporaryDirectory() as source:
            for package in ("summonr", "summonr_cli"):
                skipped = shutil.ignore_patterns("__pycache__")
                shutil.copytree(CLONE / package, Path(source, package), ignore=skipped)
            for name in ("pyproject.toml", "README.md"):
                shutil.copy(CLONE / name, source)
            await self.exec_as_root(environment, f"mkdir -p {HOME}/source")
            await environment.upload_dir(source, f"{HOME}/source")
        await self.exec_as_root(environment, INSTALL)

    @with_prompt_template
    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        # `--model ENDPOINT/MODEL`. A bare MODEL leaves the endpoint to summonr's start rule.
        endpoint, slash, model = (self.model_name or "").partition("/")
        seat = {"--endpoint": endpoint, "--model": model} if slash else {"--model": endpoint}
        flags = [f"{flag}={value}" for flag, value in seat.items() if value]
        command = shlex.join([SUMMONR, *flags, "--json", "-p", "-"])
        command = f"printf %s {shlex.quote(instruction)} | {command}"
        log = shlex.quote(str(self.environment_logs_dir / EVENTS))
        # Exit codes 2 and 3 say that the agent gave up, which is for the task's verifier to score.
        await self.exec_as_agent(
            environment,
            f"{command} >{log}; code=$?; case $code in 2|3) ;; *) exit $code;; esac",
        )

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Adds up the rounds, so that a run which Harbor timed out is counted too."""
        if not (log := self.logs_dir / EVENTS).exists():
            return
        *lines, _unfinished = log.read_bytes().split(b"\n")
        rounds = [event for event in map(json.loads, lines) if event["type"] == "round_finished"]
        tokens: Counter[str] = Counter()
        for each in rounds:
            tokens.update(each["usage"])
        context.n_input_tokens = tokens["input"] + tokens["cached"] + tokens["cache_write"]
        context.n_cache_tokens = tokens["cached"]
        context.n_output_tokens = tokens["output"]
        costs = [each["cost"] for each in rounds]
        context.cost_usd = None if None in costs else sum(costs)
