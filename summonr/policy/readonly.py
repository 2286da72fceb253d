"""The commands that are known to write nothing. Any doubt counts as a write."""

import re

from summonr.policy.entries import has_flag
from summonr.policy.shell.command import UNKNOWN, Command, after_options
from summonr.policy.shell.wrappers import script_of

_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")
_ALWAYS = frozenset(
    """: [ basename cat cd cksum cmp column comm cut df diff dirname du echo egrep exit expand expr
    false fgrep fold free grep head hexdump id jq local ls md5sum nl nproc od paste popd printenv ps
    pushd pwd read readlink realpath return rev seq set sha1sum sha256sum shasum sleep stat strings
    tac tail test tr true type uname uptime wc whereis which whoami""".split()  # noqa: SIM905
)
# What a wrapper starts is judged as a command of its own.
_UNLESS = {
    **dict.fromkeys(["command", "nice", "timeout", "xargs", "eval"], ""),
    "env": "-S* --split-string",
    "fd": "-x -X --exec*",
    "file": "-C --compile",
    "find": "-delete -fprint* -fls",
    "printf": "-v",
    "rg": "--pre --hostname-bin",
    "sort": "-o --o* --compress*",
    "time": "-o --o*",
    "tree": "-o -R",
}
_GIT_READS = frozenset(
    """blame cat-file check-ignore count-objects describe diff diff-tree for-each-ref grep log
    ls-files ls-tree merge-base name-rev rev-list rev-parse shortlog show show-ref status
    version""".split()  # noqa: SIM905
)
_GIT_LISTINGS = re.compile(
    r"(?:branch|tag|remote)(?: -[arv]+| --all| --show-current| --list(?: [^- ]\S*)?| -l)*"
    r"|(?:stash|worktree) list|remote get-url \w+|reflog(?: show)?(?: -\d+)?"
    r"|config (?:--get \S+|--list|-l|[\w.]+\.\w+)"
)
_SED_ADDRESS = r"(?:\d++|\$|/(?:[^/\\]|\\.)*+/)"
_SED_READS = re.compile(
    rf"(?:\s*+(?:{_SED_ADDRESS}(?:,\+?{_SED_ADDRESS})?!?)?"
    r"(?:[pdq=]|s([/|#,])(?:(?:(?!\1)[^\\\n]|\\.)*+\1){2}[gpiI\d]*+)\s*+(?:;|$))++"
)


def is_read_only(command: Command) -> bool:
    program, arguments = command.program, command.arguments
    if command.words[0].rpartition("/")[0] not in _SYSTEM_FOLDERS:
        return False
    if program in _ALWAYS:
        return True
    if any(word.startswith(UNKNOWN) or (word[0] == "-" and UNKNOWN in word) for word in arguments):
        return program == "xargs"
    if program in _UNLESS:
        return not has_flag(arguments, *_UNLESS[program].split())
    return _reads_in_this_form(command)


def _reads_in_this_form(command: Command) -> bool:
    arguments = command.arguments
    options = [word for word in arguments if word.startswith("-")]
    match command.program, command.operands:
        case "git", _:
            return _git_reads(arguments)
        case "sed", [script, *_]:
            plain = all(re.fullmatch("-[nEr]+", option) for option in options)
            return plain and bool(_SED_READS.fullmatch(script))
        case "awk", _:
            plain = all(option.startswith(("-F", "-v")) for option in options)
            return plain and not re.search(rf"system|[>|@{UNKNOWN}]", " ".join(arguments))
        case "date", words:  # A bare number sets the clock.
            sets = any(re.fullmatch(r"\d{8,12}(?:\.\d\d)?", word) for word in words)
            return not sets and not has_flag(arguments, "-s", "--set")
        case "uniq", files:
            return len(files) <= 1 and "-" not in arguments  # A second file is the output.
        case "sh" | "bash", _:
            return options in ([], ["-c"]) and script_of(command) is not None
    return False


def _git_reads(arguments: list[str]) -> bool:
    words = after_options(arguments, ("-C",))
    before = arguments[: len(arguments) - len(words)]
    if any(word.startswith("-") and word not in ("-C", "--no-pager", "-P") for word in before):
        return arguments == ["--version"]
    if has_flag(words, "--output", "--ext-diff", "-O", "--op*"):
        return False
    return bool(words) and (
        words[0] in _GIT_READS or bool(_GIT_LISTINGS.fullmatch(" ".join(words)))
    )
