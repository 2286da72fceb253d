import json

import pytest

from tests.support import write_files


@pytest.fixture
def folder(tmp_path):
    """Writes a plugin's folder. A dict is saved as JSON, and `manifest` as its plugin.json."""

    def write(files, name="kit", **manifest):
        files = files | ({".claude-plugin/plugin.json": manifest} if manifest else {})
        (root := tmp_path / name).mkdir(exist_ok=True)
        write_files(
            root, {k: json.dumps(v) if isinstance(v, dict) else v for k, v in files.items()}
        )
        return root

    return write
