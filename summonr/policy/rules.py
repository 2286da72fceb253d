"""The commands that ask first, each with its reason."""

import functools
import re
from collections.abc import Iterator

from msgspec import Struct

from summonr.policy.entries import describes, has_flag
from summonr.policy.shell.command import Command, value_of
from summonr.policy.targets import Targets, is_everything, is_vital


class Rule(Struct, frozen=True):
    programs: str
    """Their names, with spaces between. `mkfs` also stands for `mkfs.ext4`."""
    forms: str
    """The arguments, as in a policy entry, with `|` between the alternatives."""
    reason: str
    unless: str = ""
    """Flags that make it harmless."""
    holding: str = ""
    """A regular expression to find in the arguments too, where their order or a value decides."""


OVERWRITES_VITAL = "overwrites a disk or a file that the system needs"
_DISK = "can erase a disk"
_CLOUD = "destroys infrastructure"
_CLUSTER = "deletes cluster resources with their data"
_DATA = "drops database contents"
_REMOTE = "overwrites or deletes a remote branch"
_HISTORY = "rewrites git history"
_RECOVERY = "deletes what git keeps to recover lost commits and stashes"
_VOLUMES = "deletes volumes with their data"
_MACHINE = "ends every program on the machine, with its unsaved work"
_KUBE_DELETES = (
    "ns ns/* namespace* project node* pv pv/* pvc* persistentvolume* crd* customresourcedef* "
    "deploy* statefulset* sts all --all -A --all-namespaces -f --filename -k"
)

DESTRUCTIVE = (
    Rule(
        "mkfs mke2fs mkswap mkdosfs mkntfs newfs newfs_apfs newfs_hfs blkdiscard", "", _DISK, "-V"
    ),
    Rule("wipefs", "-a|--all|-o", _DISK, "-n --no-act"),
    Rule("fdisk sfdisk cfdisk gdisk sgdisk parted", "", _DISK, "-l --list -p --print -d --dump"),
    Rule("lvremove vgremove pvremove", "", _DISK),
    Rule("cryptsetup", "luksFormat|erase|luksErase", _DISK),
    Rule("diskutil", "erase*|zeroDisk|secureErase|partitionDisk", _DISK),
    Rule("zfs zpool", "destroy", _DISK, "-n"),
    Rule(
        "git",
        "clean -x|clean -X",
        "deletes ignored files, which no checkpoint keeps",
        "-n --dry-run",
    ),
    Rule(
        "git",
        "clean",
        "deletes nested repositories with their history",
        "-n --dry-run",
        holding=r" -[dq]*f[dq]*( -[dq]*)?f",  # With -f twice.
    ),
    Rule("git", "reflog expire --expire*|reflog drop", _RECOVERY, "-n --dry-run"),
    Rule("git", "prune", _RECOVERY, "-n --dry-run", holding="^(?!.*(remote|worktree|lfs) prune)"),
    Rule("git", "gc", _RECOVERY, holding="--prune=(now|all)"),
    Rule("shutdown reboot poweroff halt killall5", "", _MACHINE, "-c -k --show"),
    Rule("systemctl", "poweroff|reboot|halt|kexec|soft-reboot", _MACHINE, "--dry-run"),
    Rule("init telinit", "0|6", _MACHINE),
    Rule("kill", "", _MACHINE, "-0", holding=" -1( |$)"),  # A first -1 is a signal.
    Rule("pkill killall", "", _MACHINE, holding=r"^(-\S+ )*(-[uU]|--user) \S+$"),  # With no name.
    Rule("userdel deluser", "-r|--remove|--remove-home", "deletes a user's home folder"),
    Rule(
        "terraform tofu terragrunt",
        "destroy|apply -destroy|apply --destroy|run-all destroy",
        _CLOUD,
    ),
    Rule("pulumi cdk cdktf", "destroy|down|stack rm", _CLOUD, "--preview-only"),
    Rule("serverless sls sam", "remove|delete", _CLOUD),
    Rule("heroku fly flyctl", "apps:destroy|apps destroy|pg:reset", _CLOUD),
    Rule(
        "aws",
        "s3 rb|s3 rm --recursive|ec2 terminate-instances|cloudformation delete-stack"
        "|rds delete-db-*|dynamodb delete-table|eks delete-cluster|ecs delete-cluster",
        _CLOUD,
        "--dryrun --dry-run",
    ),
    Rule(
        "gcloud",
        "projects delete|container clusters delete|sql instances delete|sql databases delete"
        "|compute instances delete|storage rm -r|storage rm --recursive",
        _CLOUD,
    ),
    Rule("gsutil", "rm -r|rb", _CLOUD),
    Rule("az", "group delete|aks delete|vm delete|sql db delete|sql server delete", _CLOUD),
    Rule("gh", "repo delete", "deletes a repository"),
    Rule(
        "kubectl oc",
        "|".join(f"delete {what}" for what in _KUBE_DELETES.split()),
        _CLUSTER,
        "--dry-run",
    ),
    Rule("helm", "uninstall|delete", _CLUSTER, "--dry-run"),
    Rule("eksctl kind kops minikube", "delete", _CLUSTER),
    Rule("k3d doctl", "cluster delete|kubernetes cluster delete", _CLUSTER),
    Rule("kubeadm", "reset", _CLUSTER),
    Rule("docker podman", "volume rm|volume remove|volume prune|system prune --volumes", _VOLUMES),
    Rule("docker podman", "compose down -v|compose down --volumes", _VOLUMES, "--dry-run"),
    Rule("docker-compose podman-compose", "down -v|down --volumes", _VOLUMES, "--dry-run"),
    Rule("podman", "system reset", _VOLUMES),
    Rule("crontab", "-r", "deletes every scheduled job"),
    Rule("supabase", "db reset --linked|db reset --db-url", _DATA),
    Rule("dropdb", "", _DATA),
    Rule("mysqladmin", "drop", _DATA),
    Rule("redis-cli valkey-cli", "flushall|flushdb|FLUSHALL|FLUSHDB", _DATA),
    Rule("rails rake", "db:drop*|db:reset|db:purge*", _DATA),
    Rule("prisma", "migrate reset|db push --force-reset", _DATA),
    Rule("manage.py manage django django-admin", "flush|reset_db", _DATA),
)

RISKY = (
    Rule("sudo doas pkexec su", "", "runs as another user"),
    Rule(
        "git",
        "push -f|push --force*|push --mirror|push --delete|push -d",
        _REMOTE,
        "-n --dry-run",
    ),
    Rule("git", "push", _REMOTE, "-n --dry-run", holding=" [+:]"),
    Rule("git", "rebase|filter-branch|filter-repo", _HISTORY, "--abort --continue --skip"),
    Rule("git", "commit --amend|reset --hard|reflog expire|update-ref -d|branch -D", _HISTORY),
    Rule(
        "git",
        "stash drop|stash clear|worktree remove -f|worktree remove --force",
        "discards work that undo does not bring back",
    ),
    Rule("pkill killall", "", "ends programs by name, whoever started them"),
    Rule("docker podman", "system prune|container prune", "deletes every stopped container"),
)

_DATABASE_CLIENTS = {"psql", "pgcli", "mysql", "mariadb", "sqlite3", "duckdb", "sqlcmd", "cqlsh"}
_DATABASE_CLIENTS |= {"clickhouse-client", "cockroach", "mongo", "mongosh", "bq"}
_SQL_DATA = r"(?s)'[^']*+'|--[ \t][^\n]*+|/\*.*?(?:\*/|$)"
_SQL_DROP = (
    r"(?im)\bdrop\s++(?:table|database|schema|keyspace)\b|(?:^|[;=]|^-\w)[ \t]*+truncate\s++[\w\"`]"
    r"|\bdelete\s++from\s++[\w.\"`]++\s*+(?:;|\Z)|\.drop(?:Database)?\("
)
_OVERWRITERS = {"shred", "tee", "truncate", "badblocks", "rm", "unlink", "mv"}


def destruction(command: Command, targets: Targets) -> Iterator[str]:
    """Why a command would destroy something for good."""
    yield from _reasons(command, risky=False)
    program, arguments = command.program, command.arguments
    if program in _DATABASE_CLIENTS and ":memory:" not in arguments:
        texts = (re.sub(_SQL_DATA, " ", text) for text in (*arguments, command.stdin or ""))
        yield from (_DATA for text in texts if re.search(_SQL_DROP, text))
    if any(map(is_vital, command.paths(overwritten(command)))):
        yield OVERWRITES_VITAL
    for word in _deleted_whole(command):
        if lost := targets.loss(command, word):
            yield f"deletes {lost}"
    if program in ("rm", "unlink"):
        for path in command.paths(command.operands):
            if lost := targets.file_loss(path):
                yield f"deletes {lost}"
    for path in command.paths(_moved(command)):
        if targets.is_history(path) or targets.holds_workspace(path):
            yield "moves the workspace or its git history away, which undo does not reverse"
    for word, verb in _changed_whole(command, targets):
        if place := targets.outside(command, word):
            yield f"{verb} {place}"


def risk(command: Command) -> Iterator[str]:
    """Why `confirm = "risky"` asks before a command."""
    return _reasons(command, risky=True)


def overwritten(command: Command) -> list[str]:
    """The files that the common file commands would write or remove."""
    program, operands = command.program, command.operands
    if program == "dd":
        return [word.removeprefix("of=") for word in operands if word.startswith("of=")]
    if program in ("cp", "install", "ln"):
        return operands[-1:]
    edits = program in ("sed", "perl") and has_flag(command.arguments, "-i*", "-i", "--in-place")
    return operands if edits or program in _OVERWRITERS else []


def _deleted_whole(command: Command) -> list[str]:
    program, arguments = command.program, command.arguments
    if program == "rimraf" or (program == "rm" and has_flag(arguments, "-r", "-R", "--r*")):
        return command.operands
    if program == "rm":
        return [word for word in command.operands if is_everything(word)]
    if program == "rsync" and has_flag(arguments, "--del*"):
        return [] if has_flag(arguments, "-n", "--dry-run") else command.operands[-1:]
    return []


def _changed_whole(command: Command, targets: Targets) -> list[tuple[str, str]]:
    """Changes that are harmless in the workspace and ruinous on the system or the home."""
    program, arguments, operands = command.program, command.arguments, command.operands
    if program in ("chmod", "chown", "chgrp") and has_flag(arguments, "-R", "--recursive"):
        return [(word, "changes the permissions of all in") for word in operands]
    if program == "shred":
        return [(word, "shreds") for word in operands]
    if describes("git clean", program, arguments) and not has_flag(arguments, "-n", "--dry-run"):
        return [(value_of(arguments, "-C") or ".", "deletes the untracked files of")]
    whole = [w for w in _moved(command) if is_everything(w) or targets.is_top(command, w)]
    return [(word, "moves away all of") for word in whole]


def _moved(command: Command) -> list[str]:
    if command.program != "mv":
        return []
    if folder := value_of(command.arguments, "-t", "--target-directory"):
        return [word for word in command.operands if word != folder]
    return command.operands[:-1]


def _reasons(command: Command, *, risky: bool) -> Iterator[str]:
    # Not any suffix: `shutdown.sh` is a project's own script.
    program, arguments = re.sub(r"(?<=^mkfs)\..*|\.exe$", "", command.program), command.arguments
    for rule in _index(risky).get(program, ()):
        fits = (
            describes(f"{program} {form}", program, arguments) for form in rule.forms.split("|")
        )
        harmless = has_flag(arguments, "--help", "-help", "--version", *rule.unless.split())
        if not harmless and any(fits) and re.search(rule.holding, " ".join(arguments)):
            yield rule.reason


@functools.cache
def _index(risky: bool) -> dict[str, list[Rule]]:
    index: dict[str, list[Rule]] = {}
    for rule in RISKY if risky else DESTRUCTIVE:
        for program in rule.programs.split():
            index.setdefault(program, []).append(rule)
    return index
