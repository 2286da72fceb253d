"""Runs under Harbor's Python: a task's environment as a folder of this machine, with no Docker."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult


class Folder(BaseEnvironment):
    """Runs commands here, with the container's paths moved under the folder TRIAL_ROOT."""

    root = Path(os.environ["TRIAL_ROOT"])

    @staticmethod
    def type():
        return "folder"

    def _validate_definition(self):
        pass

    def _moved(self, text):
        paths = r"(?<![\w./-])/(installed-agent|logs|tests|app)\b"
        return re.sub(paths, rf"{self.root}/\1", str(text))

    async def start(self, force_build):
        for folder in ("app", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / folder).mkdir(parents=True)

    async def stop(self, delete):
        pass

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._moved(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._moved(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._moved(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._moved(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        done = await asyncio.to_thread(
            subprocess.run,
            ["bash", "-c", self._moved(command)],
            cwd=self._moved(cwd or "/app"),
            env=os.environ | (self._merge_env(env) or {}),
            capture_output=True,
            text=True,
        )
        return ExecResult(stdout=done.stdout, stderr=done.stderr, return_code=done.returncode)
