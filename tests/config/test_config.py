import re
import tomllib

import pytest

from summonr import Agent, Config, ConfigError
from tests.support import ROOT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('defualt = "x"', "unknown key 'defualt'. Did you mean 'default'"),
        ("[limits]\nretrys = 1", "unknown key 'limits.retrys'. Did you mean 'retries'"),
        ('[limits]\nretries = "many"', "limits.retries"),
        ("[limits]\nretries = -1", "limits.retries"),
        ("[limits]\nbytes_per_token = 0", "limits.bytes_per_token"),
        ('[limits]\ncache_ttl = "2h"', "Use one of"),
        ("[sessions]\nretain_days = 0", "sessions.retain_days"),
        (
            '[endpoint.a]\nbase_ulr = "x"',
            "unknown key 'endpoint.a.base_ulr'. Did you mean 'base_url'",
        ),
        ("trust = false", "unknown key 'trust'"),
        ("default = ", "not valid TOML"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(home, text, message):
    (home / "config.toml").write_text(text)
    with pytest.raises(ConfigError, match=message) as caught:
        Agent()
    assert str(home / "config.toml") in str(caught.value)


def test_a_file_saved_on_windows_reads_the_same(home):
    (home / "config.toml").write_bytes(b'\xef\xbb\xbfdefault = "a"\r\n[limits]\r\nretries = 1\r\n')
    config = Config.load()
    assert (config.default, config.limit.retries, config.limit.connect_secs) == ("a", 1, 20)


def test_the_home_follows_the_environment_and_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("SUMMONR_HOME", str(tmp_path / "elsewhere"))
    assert Config().folder("sessions").parent.stat().st_mode & 0o777 == 0o700


def test_every_limit_is_used_and_has_a_comment():
    text = (ROOT / "summonr/limits.toml").read_text()
    source = "".join(path.read_text() for path in ROOT.glob("summonr*/**/*.py"))
    keys = set(tomllib.loads(text))
    assert keys <= set(re.findall(r"\.(\w+)", source))
    assert set(re.findall(r"\blimit\.([a-z]+_\w+)", source)) <= keys
    assert keys == set(re.findall(r"^(\w+) = .* # \S", text, re.M))
