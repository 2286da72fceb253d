import json
import os
import shutil
from pathlib import Path

import pytest

from summonr import Config, ConfigError
from summonr.extend.plugins import Plugin, install, installed, list_plugins, uninstall
from tests.extend.mcp.support import command
from tests.support import summonr, write_files

MANIFEST = ".claude-plugin/plugin.json"
HELLO = {"commands/hello.md": "Say hello."}


def contents(root):
    return {str(f.relative_to(root)): f.read_text() for f in root.rglob("*") if f.is_file()}


def test_install_copies_under_the_manifests_name_and_runs_nothing(folder, home, workspace):
    hook = {"hooks": [{"type": "command", "command": f"touch {workspace}/ran"}]}
    files = {"hooks/hooks.json": {"hooks": {"SessionStart": [hook]}}, "bin/tool": "", ".git/x": ""}
    root = folder(files | {MANIFEST: {"name": "named"}})
    (root / "bin/tool").chmod(0o4777)
    os.mkfifo(root / "pipe")
    plugin = install(root)
    assert plugin.root == home / "plugins/named"
    assert sorted(contents(plugin.root)) == [MANIFEST, "bin/tool", "hooks/hooks.json"]
    assert (plugin.root / "bin/tool").stat().st_mode & 0o7777 == 0o755
    assert not (workspace / "ran").exists()


def test_without_a_manifest_the_folder_gives_the_name(folder, monkeypatch):
    monkeypatch.chdir(folder(HELLO))
    assert install(".").name == "kit"


def test_a_language_server_defined_in_its_repositorys_list_is_installed(folder):
    servers = {"go": {"command": "gopls", "extensionToLanguage": {".go": "go"}}}
    entries = [{"source": {"source": "url"}}, {"source": "./plugins/go-lsp", "lspServers": servers}]
    files = {".claude-plugin/marketplace.json": {"plugins": entries}, "plugins/go-lsp/README": ""}
    assert install(folder(files) / "plugins/go-lsp").lsp["go-lsp-go"]["command"] == ["gopls"]


def test_installing_again_replaces_the_copy_and_keeps_the_data(folder):
    first = install(root := folder(HELLO))
    (first.data / "state").write_text("kept")
    (root / "commands/hello.md").rename(root / "commands/bye.md")
    assert install(root).adds() == {"commands": ["bye"]}
    assert install(first.root).adds() == {"commands": ["bye"]}
    assert (first.data / "state").read_text() == "kept"


def test_installing_a_clone_that_is_already_in_place_keeps_its_history(home):
    write_files(clone := home / "plugins/kit", HELLO | {".git/HEAD": "unpushed"})
    assert install(clone).root == clone and (clone / ".git/HEAD").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({MANIFEST: "{"}, "plugin.json is not a valid JSON"),
        ({MANIFEST: "[]"}, "plugin.json is not a valid JSON"),
        ({MANIFEST: "{}".encode("utf-16")}, "plugin.json is not UTF-8"),
        ({MANIFEST: {"skills": 3}}, "plugin.json.*skills"),
        ({".mcp.json": "{,}"}, ".mcp.json is not a valid JSON"),
        ({".mcp.json": {"mcpServers": {"db": "run"}}}, "'db' in .*mcp.json"),
        ({"mcp.toml": "[mcp.db]\ncomand = 'x'"}, "mcp.toml: unknown key 'mcp.db.comand'"),
        ({"hooks/hooks.json": "no"}, "hooks.json is not a valid JSON"),
        ({"hooks.json": "no"}, "hooks.json is not a valid JSON"),
        ({"hooks/hooks.json": {"hooks": {"Stop": "run"}}}, "Stop in .*hooks.json"),
        ({".lsp.json": "no"}, ".lsp.json is not a valid JSON"),
        ({".lsp.json": {"go": {"command": "gopls"}}}, "'go' in .*extensionToLanguage"),
        ({"mcp.toml": "[mcp"}, "mcp.toml is not valid TOML"),
        ({"mcp.toml": "[db]"}, "mcp.toml: unknown key 'db'"),
        ({"hooks.toml": "="}, "hooks.toml is not valid TOML"),
        ({"hooks.toml": "[hooks]\npre_tol = 'x'"}, "kit: .*pre_tol.*pre_tool"),
        ({MANIFEST: {"hooks": "./more.json"}, "more.json": "{"}, "more.json is not a valid JSON"),
        ({MANIFEST: {"hooks": "./commands"}}, "commands is not a file"),
        *[
            ({MANIFEST: {"name": name}}, "cannot name a plugin")
            for name in ["../out", "a/b", "..", ".draft", "/abs", "a\\b", "a\n", "x" * 65]
        ],
        ({"hooks/hooks.json": {"Stop": [{"hooks": [{"timeout": 5}]}]}}, 'no "command"'),
        *[
            ({MANIFEST: {key: path}}, "leads outside")
            for key in ["skills", "commands", "agents", "hooks", "mcpServers", "lspServers"]
            for path in ["./../project", "/"]
        ],
    ],
)
def test_a_refused_install_names_the_cause_and_leaves_the_earlier_copy(
    folder, home, files, message
):
    install(folder(HELLO))
    with pytest.raises(ConfigError, match=message):
        install(folder(files | {"commands/hello.md": "Changed."}))
    assert contents(home / "plugins") == {"kit/commands/hello.md": "Say hello."}


@pytest.mark.parametrize("files", [{}, {"README.md": "", "themes/a.json": ""}, {"skills/a/x": ""}])
def test_a_folder_that_adds_nothing_is_refused(folder, files):
    with pytest.raises(ConfigError, match="adds nothing"):
        install(folder(files))


@pytest.mark.parametrize("text", ["", " \r\n", "\ufeff"])
def test_empty_files_are_no_error(folder, text):
    names = [MANIFEST, ".mcp.json", "hooks/hooks.json", ".lsp.json", "mcp.toml", "hooks.toml"]
    assert install(folder(HELLO | dict.fromkeys(names, text))).adds() == {"commands": ["hello"]}


@pytest.mark.parametrize("link", ["commands/leak.md", "agents", ".mcp.json"])
def test_a_link_cannot_lead_outside(folder, workspace, home, link):
    root = folder(HELLO)
    (root / link).symlink_to(workspace)
    with pytest.raises(ConfigError, match="leads outside"):
        install(root)
    with pytest.raises(ConfigError, match="leads outside"):
        installed(Config(), given=[Plugin(root)])
    assert not list(home.glob("plugins/*"))


def test_a_link_inside_points_into_the_copy(folder):
    root = folder(HELLO)
    (root / "commands/hi.md").symlink_to(root / "commands/hello.md")
    (root / "commands/hey.md").symlink_to("../../kit/commands/hello.md")
    plugin = install(folder({MANIFEST: {"name": "other"}}))
    shutil.rmtree(root)
    assert set(contents(plugin.root / "commands").items()) == {
        (name, "Say hello.") for name in ("hello.md", "hi.md", "hey.md")
    }


def test_a_folder_too_large_or_around_the_home_is_refused(folder, home):
    with pytest.raises(ConfigError, match=r"raise limits\.plugin_files"):
        install(folder(HELLO), Config(limits={"plugin_files": 1}))
    write_files(home.parent, HELLO)
    with pytest.raises(ConfigError, match="holds summonr's home"):
        install(home.parent)


@pytest.mark.parametrize(
    ("owner", "step", "error"),
    [(shutil, "copyfile", OSError(28, "No space left")), (Path, "rename", KeyboardInterrupt())],
)
def test_a_copy_cut_short_leaves_the_earlier_one(folder, home, monkeypatch, owner, step, error):
    install(folder(HELLO))
    real = getattr(owner, step)

    def failing(source, target):
        if step == "copyfile" or source.name == ".draft":
            raise error
        return real(source, target)

    monkeypatch.setattr(owner, step, failing)
    with pytest.raises((ConfigError, KeyboardInterrupt)):
        install(folder({"commands/hello.md": "Changed."}))
    assert contents(home / "plugins") == {"kit/commands/hello.md": "Say hello."}


def test_uninstall_removes_the_copy_the_data_and_the_off_entry(folder, home):
    plugin, other = install(folder(HELLO)), install(folder(HELLO, "other"))
    (home / "config.toml").write_text('# Mine\n[plugins]\noff = ["kit", "other"]\n')
    uninstall("kit")
    assert not plugin.root.exists() and not plugin.data.exists() and other.data.exists()
    assert (home / "config.toml").read_text() == '# Mine\n[plugins]\noff = ["other"]\n'
    assert [(row.name, row.off) for row in list_plugins()] == [("other", True)]


@pytest.mark.parametrize("name", ["kti", "..", "", "../sessions"])
def test_uninstall_takes_only_an_installed_name(folder, home, name):
    install(folder(HELLO))
    (home / "sessions").mkdir()
    with pytest.raises(ConfigError, match="No plugin is named"):
        uninstall(name)
    assert (home / "sessions").exists() and (home / "plugins/kit").exists()


def test_uninstalling_a_linked_plugin_spares_its_source(folder, home):
    (home / "plugins").mkdir()
    (home / "plugins/linked").symlink_to(root := folder(HELLO))
    assert [plugin.name for plugin in installed(Config.load())] == ["linked"]
    uninstall("linked")
    assert contents(root) == HELLO and not list_plugins()


def test_the_commands_install_list_and_uninstall(folder, home):
    server = {"command": "absent", "env": {"TOKEN": "${user_config.token}"}}
    hooks = {"Stop": [{"hooks": [{"type": "prompt"}]}], "Notification": []}
    folders = ["monitors/", "output-styles/", "workflows/", "themes/"]
    files = {f"{name}a": "" for name in folders} | {".mcp.json": {"db": server}}
    root = folder(HELLO | files, version="1.0", userConfig={"token": {}}, hooks=hooks)

    done = command("install", root)
    assert done.returncode == 1 and str(home / "config.toml") in done.stderr
    skipped = f"{', '.join(folders)}, userConfig, hooks of type prompt, Notification hooks"
    assert f"skipped: {skipped}" in done.stdout and "kit-db: failed" in done.stdout
    assert "${user_config.token}" in done.stdout and "[mcp.kit-db.user_config]" in done.stdout

    (home / "config.toml").write_text("[mcp.kit-db]\nenabled = false\n")
    assert command("install", root).returncode == 0
    assert command("install", "--list").stdout == "kit  1.0  on  commands: 1, mcp: 1\n"
    (row,) = json.loads(command("install", "--list", "--json").stdout)
    assert row["adds"] == {"commands": ["hello"], "mcp": ["kit-db"]}
    assert command("uninstall", "kit").stdout == "Uninstalled kit\n"

    (home / "config.toml").write_text('[plugins]\noff = ["kit"]\n')
    done = summonr("install", "--list")
    assert done.returncode == 1 and "'kit', which is not installed" in done.stderr
