"""Secrets stay out of what the model reads and what is stored. All values here are made up."""

import os

import pytest

from summonr import Agent, Config, ConfigError, ToolError
from summonr.policy import Redactor
from summonr.testing import ScriptedModel, call
from tests.support import write_files

MARK = "[REDACTED]"


def redactor(workspace, *known):
    return Redactor(workspace, Config(), lambda: known)


def test_secrets(workspace, home, monkeypatch):
    provider, token, stored = "sk-provider-0001", "token-value-0002", "dotenv-value-0003"
    monkeypatch.setenv("OPENAI_API_KEY", provider)
    monkeypatch.setenv("DEPLOY_TOKEN", token)
    (workspace / ".env").write_text(f"STRIPE_KEY={stored}\nDEBUG=true\n")
    seen = []
    script = [
        call("run_command", command='env; cat .env; echo "key:${OPENAI_API_KEY-withheld}"'),
        call("read", path=".env"),
        call("search", pattern="STRIPE", path=".env"),
        call("run_command", command="cp .env copy.txt"),
        "Done.",
    ]
    with ScriptedModel(script) as model:
        result = Agent(model.endpoint, on_event=seen.append).run("Look")
    sent = str(model.requests[-1].body)
    assert all(text in sent for text in ("key:withheld", f"DEPLOY_TOKEN={MARK}", "DEBUG=true"))
    assert f"STRIPE_KEY={MARK}" in result.diff
    records = [path.read_text() for path in home.rglob("*") if path.suffix in (".jsonl", ".log")]
    everything = "".join([sent, repr(seen), str(result.to_dict()), *records])
    assert records and [each for each in (provider, token, stored) if each in everything] == []


@pytest.mark.parametrize(
    "look", [call("read", path="a/b/.env"), call("run_command", command="cd a/b && cat .e*v .env")]
)
def test_a_dotenv_beyond_the_first_search_is_learnt_when_it_is_named(look, workspace):
    write_files(workspace, {"a/b/.env": "API_TOKEN=deep-value-0004"})
    with ScriptedModel([look, "Done."]) as model:
        Agent(model.endpoint, config=Config(limits={"dotenv_folders": 1})).run("Look")
    assert f"API_TOKEN={MARK}" in model.requests[-1].last
    assert "deep-value" not in model.requests[-1].last


@pytest.mark.parametrize("command", ["grep -r TOKEN .", "find . -type f -exec cat {} +"])
def test_a_deep_dotenv_leaks_through_a_command_that_does_not_name_it(command, workspace):
    write_files(workspace, {"a/.b/c/.env": "API_TOKEN=deep-value-0004\n"})
    with ScriptedModel([call("run_command", command=command), "Done."]) as model:
        Agent(model.endpoint, config=Config(limits={"dotenv_folders": 1})).run("Look")
    assert f"API_TOKEN={MARK}" in model.requests[-1].last


CREDENTIALS = {
    ".aws/credentials": "[default]\naws_secret_access_key = made/up+Value/01\nregion = eu-west-1",
    ".netrc": "machine example.com login ada password made-up-value\n# password for eu-west-1",
    ".git-credentials": "https://ada:made-up-value@example.com",
    ".npmrc": "//example.com/:_authToken=npm_made0up0value0made0up",
    ".docker/config.json": '{"auths": {"example.com": {"auth": "made0up0value0made0up=="}}}',
    ".ssh/id_test": "-----BEGIN KEY-----\nmade0up0value0made0up+/made\n-----END KEY-----",
}


@pytest.mark.parametrize("by_command", [False, True])
def test_a_credential_file_that_is_looked_at_leaks(by_command, home):
    public = "ssh-test public0part0public0part"
    write_files(home.parent, files := CREDENTIALS | {".ssh/id_test.pub": public})
    looks = [
        call("run_command", command=f"cat ~/{name}")
        if by_command
        else call("read", path=f"~/{name}")
        for name in files
    ]
    with ScriptedModel([looks, "Done."]) as model:
        Agent(model.endpoint).run("Look")
    *private, shown = [each.text for each in model.requests[-1].messages if each.role == "tool"]
    assert [text for text in private if "made" in text or MARK not in text] == []
    assert public in shown and "eu-west-1" in private[0] and "example.com" in private[2]


@pytest.mark.parametrize(
    "look",
    [call("run_command", command="grep -r . ~/.aws"), call("search", pattern=".", path="~/.aws")],
)
def test_a_search_of_a_credentials_folder_leaks(look, home):
    write_files(home.parent, CREDENTIALS)
    with ScriptedModel([look, "Done."]) as model:
        Agent(model.endpoint).run("Look")
    assert MARK in (shown := model.requests[-1].last) and "made" not in shown


def test_a_placeholder_in_a_credential_file_garbles_ordinary_text(workspace, home):
    files = {
        ".netrc": "machine db password password",
        ".npmrc": "https://me:${NPM_TOKEN}@example.com",
    }
    write_files(home.parent, files)
    (watching := redactor(workspace)).watch(home.parent / name for name in files)
    assert watching.redact("password = ${NPM_TOKEN}") == "password = ${NPM_TOKEN}"


def test_a_user_with_no_home_folder_cannot_read_a_file(workspace, home, monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr("os.getuid", lambda: 1234567, raising=False)
    with pytest.raises(ConfigError, match="Set SUMMONR_HOME"):
        Config.load()
    monkeypatch.setenv("SUMMONR_HOME", str(home))
    write_files(workspace, {"a.txt": "plain"})
    with ScriptedModel([call("read", path="a.txt"), "Done."]) as model:
        Agent(model.endpoint).run("Look")
    assert "plain" in model.requests[-1].last


def test_an_assignment_in_source_is_not_taken_for_a_secret(workspace):
    assert redactor(workspace).redact("API_TOKEN=fixture-0001") == "API_TOKEN=fixture-0001"


def test_a_password_that_is_the_name_of_the_project_garbles_its_paths(workspace):
    write_files(workspace, {".env": "DB_PASSWORD=bookstore", "src/bookstore/models.py": ""})
    assert redactor(workspace).redact("import bookstore") == "import bookstore"


def test_a_command_cannot_put_the_mark_over_a_secret(workspace):
    (workspace / ".env").write_text("API_TOKEN=real-value-0005\n")
    commands = [f"cat > .env <<E\nAPI_TOKEN={MARK}\nPORT=2\nE", "echo PORT=3 >> .env"]
    with ScriptedModel([*(call("run_command", command=c) for c in commands), "Done."]) as model:
        Agent(model.endpoint).run("Add a port")
    assert "stands for a secret" in model.requests[1].last
    assert (workspace / ".env").read_text() == "API_TOKEN=real-value-0005\nPORT=3\n"


def test_a_rewrite_cannot_put_the_mark_over_a_secret(workspace):
    (workspace / ".env").write_text("API_TOKEN=real-value-0005\nPORT=1\n")
    script = [
        call("read", path=".env"),
        call("write", path=".env", content=f"API_TOKEN={MARK}\nPORT=2\n"),
        call("edit", path=".env", old="PORT=1", new="PORT=3"),
        "Done.",
    ]
    with ScriptedModel(script) as model:
        Agent(model.endpoint).run("Change the port")
    assert "stands for a secret" in model.requests[2].last
    assert (workspace / ".env").read_text() == "API_TOKEN=real-value-0005\nPORT=3\n"


def test_the_mark_may_be_written_where_no_secret_is_lost(workspace):
    check_write = redactor(workspace, "known-value").check_write
    check_write(f"Logs show {MARK}.", "Logs show stars.")
    check_write(f"known-value {MARK}", "known-value")
    with pytest.raises(ToolError):
        check_write(MARK, "known-value")


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("API_TOKEN=abcd-1234-x", "abcd-1234-x"),
        ("export  api_key = 'abcd 1234#x' # note", "abcd 1234#x"),
        ('\ufeffAPP_SECRET="abcd\\"1234"\r\n', 'abcd"1234'),
        ("# OLD_KEY=abcd-1234-x # revoked", "abcd-1234-x"),
        ("PGPASSWORD=swordfish", "swordfish"),
        ("DB_PASSWORD=pässwörd€1\r\nB=1", "pässwörd€1"),
        ("DATABASE_URL=postgres://app:s3cret%21x@db/app", "s3cret!x"),
        ("WEBHOOK=f3a9c1d27b8e4f60a1b2", "f3a9c1d27b8e4f60a1b2"),
        ('TLS_KEY="-----BEGIN-----\nfirstline+A\nsecondline+B\n-----END-----"', "secondline+B"),
    ],
)
def test_secret_values_of_a_dotenv_file(line, secret, workspace):
    write_files(workspace, {"backend/.env.local": line})
    assert redactor(workspace).redact(f"<{secret}>") == f"<{MARK}>"


@pytest.mark.parametrize(
    "data",
    [
        "DB_PASSWORD=horse-battery\r\n".encode("utf-16"),
        "A=1\n\ufeffDB_PASSWORD=horse-battery".encode(),
        "DB_PASSWORD\xa0= horse-battery".encode(),
        b'A="never closed\nDB_PASSWORD=horse-battery\nB="b"',
        b"DB_PASSWORD='it''s-horse-battery'",
        b"set DB_PASSWORD=horse-battery",
    ],
)
def test_an_untidy_dotenv_file_leaks(data, workspace):
    (workspace / ".env").write_bytes(data)
    shown = redactor(workspace).redact(data.decode(errors="replace"))
    assert MARK in shown and "horse" not in shown.replace("\0", "")


def test_ordinary_values_are_left_alone(workspace):
    text = """
        API_TOKEN=short
        POSTGRES_PASSWORD=postgres
        DB_PASSWORD=changeme
        SORT_KEY=created_at
        SSH_KEY=/home/app/.ssh/id_ed25519
        OPENAI_API_KEY=your-api-key-here
        OTHER_KEY=${OPENAI_API_KEY}
        MODEL=claude-sonnet-4-5-20250929
        DATABASE_URL=postgres://postgres:password@localhost:5432/development
        MONKEY=capuchin-monkey
    """
    write_files(workspace, {".env": text, ".env.example": "A_TOKEN=sample-value-1"})
    assert redactor(workspace).redact(f"{text} sample-value-1") == f"{text} sample-value-1"


def test_refresh_learns_new_values_and_keeps_old_ones(workspace):
    secrets = redactor(workspace)
    assert secrets.redact("first-value") == "first-value"
    for value in ("first-value", "second-value"):
        (workspace / ".env").write_text(f"A_TOKEN={value}")
        secrets.refresh()
    assert secrets.redact("first-value second-value") == f"{MARK} {MARK}"


def test_overlapping_short_and_escaped_secrets(workspace):
    secrets = redactor(workspace, "prefix-01", "prefix-01-and-more", 'quo"ted-value')
    secrets.add("ED")
    assert secrets.redact('prefix-01-and-more ED quo\\"ted-value') == f"{MARK} {MARK} {MARK}"


def test_output_that_stops_inside_a_secret_is_recognised(workspace):
    may_begin_secret = redactor(workspace, "known-value").may_begin_secret
    assert may_begin_secret("key: known-v")
    assert not any(map(may_begin_secret, ["ok", "known issue", "key: known-value"]))


def test_a_dotenv_that_is_a_pipe_or_a_folder_is_passed_over(workspace):
    os.mkfifo(workspace / ".env.pipe")
    (workspace / ".env").mkdir()
    assert redactor(workspace).redact("text") == "text"
