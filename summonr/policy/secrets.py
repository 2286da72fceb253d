"""Tells secret values from ordinary ones. To redact `true` or `postgres` would garble output."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from summonr.policy.paths import USER_CREDENTIALS, credentials, inside

_SECRET_ENDINGS = ("_TOKEN", "_KEY", "_APIKEY", "_SECRET", "_KEY_BASE", "_CREDENTIALS", "_PAT")
_PASSWORD_ENDINGS = ("PASSWORD", "PASSWD", "PASSPHRASE", "_PASS", "MYSQL_PWD")
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_PUBLIC = (".pub", "known_hosts", "authorized_keys")

# The patterns are compiled on first use, by `re`'s own cache.
# This one only looks ahead, so that a quote left open does not hide the lines after it.
_ASSIGNMENT = (
    r"(?m)^(?=[^\w\n]*+(?:(?i:export|set)[^\S\n]++)?([\w.-]++)[^\S\n]*+[=:][^\S\n]*+"
    r"""(?:(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)')([^\s#;,]*+)|(.*)))"""
)
# It starts at the `=`, which is far quicker to look for than a name.
_SHOWN_VALUE = r"""=(?<=[A-Z]=)["']?([^\s"']{8,})"""
_URL_PASSWORD = r"://[^\s:/@]*+:([^\s/]+)@"
_PLACEHOLDER = (
    r"(?i)password|postgres|change[-_]?(?:me|this|it)|undefined|disabled|localhost|development"
    r"|placeholder|your[-_ ][a-z_ -]*|<.*>|x+|\*+|\$\{\w+\}|\$(?-i:[A-Z_]+)|\$\(.*\)"
)
_WORD_OR_PATH = r"[a-z_]{1,12}|(?:~|\.{0,2})(?:/[a-z0-9_.-]+)+"


def is_dotenv(name: str) -> bool:
    return (name.startswith(".env") or name.endswith(".env")) and not name.endswith(_TEMPLATES)


def holds_secrets(path: Path) -> bool:
    """Whether a file is a `.env` file, or one of the user's such as `~/.aws/credentials`."""
    user = Path(os.path.expanduser("~"))  # `Path.home` raises for a container's nameless user.
    return is_dotenv(path.name) or (
        inside(path, *credentials(user)) and not path.name.endswith(_PUBLIC)
    )


def may_name_file(command: str) -> bool:
    """A quick test that spares most commands a look at their files."""
    return any(name in command for name in (".env", *USER_CREDENTIALS))


def in_environment() -> Iterator[str]:
    for name, value in os.environ.copy().items():
        yield from in_variable(name, value)


def in_dotenv(text: str) -> Iterator[str]:
    """In these files a value that looks random is a secret under any name."""
    if "\0" in text:  # Saved as UTF-16, which `cat` shows with a NUL between the characters.
        for value in in_dotenv(text.replace("\0", "")):
            yield from (value, "\0".join(value))
    for name, double, single, after_quote, bare in re.findall(_ASSIGNMENT, text):
        written = double or single or re.split(r"\s#", bare)[0].strip()
        for value in {written, re.sub(r'\\(["\\$])', r"\1", double) or written, after_quote}:
            yield from in_variable(name, value)
            if _looks_random(value):
                yield value


def in_credentials(text: str) -> Iterator[str]:
    """Each program has its own format, so passwords and whatever looks random are taken."""
    yield from in_dotenv(text)
    yield from filter(_looks_random, re.findall(r"[\w+/-]+", text))
    for pattern in (_URL_PASSWORD, r"(?m)^[^#\n]*\bpassword[ \t]+(\S+)"):
        for password in re.findall(pattern, text):
            yield from in_variable("PASSWORD", password)


def assigned_in(text: str) -> Iterator[str]:
    """What would be secrets, if the `NAME=value` pairs in any text came from a `.env` file."""
    for match in re.finditer(_SHOWN_VALUE, text):
        name = re.split(r"\W", text[max(match.start() - 16, 0) : match.start()])[-1]
        yield from in_variable(name, match[1])


@functools.lru_cache(maxsize=1024)
def in_variable(name: str, value: str) -> tuple[str, ...]:
    name, value = f"_{name.upper()}", value.strip()
    found = []
    if name.endswith(_PASSWORD_ENDINGS) or (
        name.endswith(_SECRET_ENDINGS) and not re.fullmatch(_WORD_OR_PATH, value)
    ):
        found.append(value)
    if "@" in value:
        for password in re.findall(_URL_PASSWORD, value):
            found += [password, unquote(password)]
    return tuple(each for each in found if not re.fullmatch(_PLACEHOLDER, each))


def _looks_random(value: str) -> bool:
    runs = re.findall(r"[A-Za-z0-9]{16,}", value)
    return any(not run.isalpha() and not run.isdigit() for run in runs)
