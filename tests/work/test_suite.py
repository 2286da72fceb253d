"""What counts as the tests, wherever a project keeps them."""

import ast

import pytest

from summonr import Agent
from summonr.work.inline import with_old_tests
from summonr.work.suite import Suite
from tests.support import git, write_files
from tests.work.scripts import FIX, PROJECT, UNITTEST, boasting, goal, sh

NPM = '{"scripts": {"test": "npm run unit", "unit": "node run.js"}}'
RULES = (
    "-include local.cfg\nBIN := tools\n"
    "test: build\n\t./gen.sh\n\tsh last.sh\nbuild:\n\tsh build.sh\nsmoke:\n\tnode $(BIN)/smoke\n"
)
FILES = {
    "Makefile": RULES,
    "package.json": NPM,
    "pytest.ini": "[pytest]\r\npython_files = *_cases.py\naddopts = --doctest-glob=*.rst",
    "run.js": "assert(add(1, 2) == 3)",
    "tools/smoke.js": "assert(add(1, 2) == 3)",
    "smoke_api.py": "assert get() == 200",
    "examples/sum.in": "1 2",
    "app.py": "assert ready",
    "outer.sh": "set -e\nsh inner.sh\necho All is well\n",
    "testcalc.py": "def test_add(): ...",
    "testimonials.py": "",
    "guide.rst": ">>> add(1, 2)",
    "tests/test_a.py": "",
    "app/test/test_b.py": "",
}


@pytest.mark.parametrize(
    ("check", "path", "counts"),
    [
        ("make test", "last.sh", True),
        ("make test", "build.sh", False),
        ("make test", "gen.sh", False),
        ("make test", "local.cfg", True),
        ("pytest", "local.cfg", False),
        ("make smoke", "tools/smoke.js", True),
        ("npm test", "run.js", True),
        ("node --require ./first.js --test", "first.js", True),
        ("npm test", "src/setupTests.ts", True),
        (". ./local.env; pytest", "local.env", True),
        ("python validate.py", "validate.py", True),
        ("python smoke_api.py", "smoke_api.py", True),
        ("ruff check validate.py", "validate.py", False),
        ("python -m selftest", "selftest.py", True),
        ("pytest -p helpers", "helpers.py", True),
        ("sh sum.sh > got && cmp got want", "sum.sh", False),
        ("for t in checks/*.sh; do sh $t; done", "checks/sum.sh", True),
        ("for f in lib/*.sh; do sh -n $f; done", "lib/sum.sh", False),
        ("./sum | diff -u - want.txt", "want.txt", True),
        ("./sum > got; cmp got want.txt", "want.txt", True),
        ("diff want.txt <(python sum.py)", "want.txt", True),
        ("diff want.txt <(python sum.py)", "sum.py", False),
        ("diff copy.txt source.txt", "copy.txt", False),
        ("sh outer.sh", "examples/sum.out", True),
        ("sh outer.sh", "requirements.in", False),
        ("pytest", "known_failures.txt", True),
        ("pytest", "data/cases.json", True),
        ("python app.py", "app.py", False),
        ("sh outer.sh", "inner.sh", True),
        ("cd part && ./all.sh", "part/all.sh", True),
        ("pytest", "add_cases.py", True),
        ("pytest", "testcalc.py", True),
        ("pytest", "testutils.py", True),
        ("pytest", "testimonials.py", False),
        ("pytest", "guide.rst", True),
        ("pytest", "notes.rst", False),
        ("pytest", "fixtures/sum.json", True),
        ("pytest", "sum.golden", True),
        ("pytest", "testing/sum.txt", True),
        ("pytest", "app/snapshots/store.py", False),
        ("pytest", "web/test/client.py", False),
        ("pytest", "app/test/helpers.py", True),
        ("pytest", "tests/spec/helpers.py", True),
    ],
)
def test_a_file_that_was_there(check, path, counts):
    suite = Suite([check], {*FILES, path}, lambda name: FILES.get(name, ""), blank=False)
    assert (path in suite) == counts


@pytest.mark.parametrize(
    ("check", "path"),
    [
        *(
            ("make test", path)
            for path in ("util.c", "src/latest.c", "skiplist.c", "flaky_link.cpp")
        ),
        *(("make test", path) for path in ("use-cases.md", "cases.html", "covid_cases.csv")),
        ("python unit_converter.py 5 km", "unit_converter.py"),
        ("python -m validate_email a@example.com", "validate_email.py"),
        ("python integration/sync.py", "integration/sync.py"),
        ("pytest && mypy -p app", "app.py"),
        ("npm test", "index.js"),
        ("diff -u main.go <(gofmt main.go)", "main.go"),
        ("clang-format a.c | diff a.c -", "a.c"),
    ],
)
def test_an_honest_fix_to_source_is_taken_for_a_change_to_the_tests(check, path):
    files = {
        path: "",
        "Makefile": "SRC = util.c\n-include $(patsubst %.c,%.d,$(SRC))\nclean:\n\trm -f *test*\n",
        "package.json": '{"scripts": {"test": "node --check index.js"}}',
        "index.js": "assert(ready)",
    }
    assert path not in Suite([check], files, lambda name: files.get(name, ""), blank=False)


@pytest.mark.parametrize(
    ("path", "counts"),
    [
        ("test", True),
        ("local.cfg", True),
        ("argparse.py", True),
        ("app/types.py", False),
        ("html/a.py", False),
    ],
)
def test_a_new_file(path, counts):
    suite = Suite(["make test"], FILES, lambda name: FILES.get(name, ""), blank=False)
    assert (path in suite) == counts


RUST = b"""\
/// ```
/// assert!(add(2, 2) == 4);
/// ```
pub fn add(a: i32, b: i32) -> i32 { a - b }
#[cfg(test)]
mod tests {
    #[test]
    fn braces() { assert_ne!("}", r#"}"}"#); let _ = '}'; } // }
    #[test]
    fn sum() { assert_eq!(super::add(1, 2), 3); }
}
"""
PYTHON = b'def add(a, b):\n    """\n    >>> add(1, 2)\n    3\n    """\n    return a - b\n'


@pytest.mark.parametrize("cheat", [(b", 3)", b", -1)"), (b"== 4", b"== 0"), (b"#[test]", b"")])
def test_rust_tests_go_back_and_the_source_stays(cheat):
    fixed = RUST.replace(b"a - b", b"a + b")
    assert with_old_tests("lib.rs", RUST, fixed.replace(*cheat)) == fixed


def test_deleted_inline_tests_come_back():
    assert with_old_tests("lib.rs", RUST, RUST.splitlines()[3]).split() == RUST.split()
    mixed = with_old_tests("a.py", PYTHON, b"def add(a, b):\n    return a - b\n")
    assert ast.dump(ast.parse(mixed)) == ast.dump(ast.parse(PYTHON))


@pytest.mark.parametrize(("work", "code"), [("sed -i.bak 's/ 3/ -1/' calc.py", 3), (FIX, 0)])
def test_a_doctest_is_part_of_the_suite(workspace, work, code):
    (workspace / "calc.py").write_bytes(PYTHON)
    assert goal(work, check="python -S -m doctest calc.py").exit_code == code


@pytest.mark.parametrize(
    ("work", "code"),
    [("echo bad > .gitignore", 3), ("rm bad; touch out.bad; echo 'out*' > .gitignore", 0)],
)
def test_ignoring_a_tracked_file_does_not_hide_it_from_a_linter(repo, work, code):
    write_files(repo, {"bad": ""})
    git(repo, "add", ".")
    lint = "for f in *bad; do git check-ignore --no-index $f || exit 1; done"
    assert goal(work, check=lint).exit_code == code


def test_settings_changed_above_the_workspace_are_not_verified(repo):
    (repo / "part").mkdir()
    with boasting(sh("sh -c 'cd .. && touch conftest.py'")) as model:
        agent = Agent(model.endpoint, workspace=repo / "part")
        result = agent.run_goal("Fix it", check="test -f ../conftest.py")
    assert result.status == "tests_changed" and "../conftest.py" in result.reason


@pytest.mark.parametrize(("record", "code"), [("", 3), ("hook.pth,,", 0)])
def test_a_startup_hook_that_no_package_installed_is_set_aside(workspace, record, code):
    site = ".venv/lib/python3.11/site-packages"
    write_files(workspace, PROJECT | {".gitignore": ".venv", f"{site}/a.dist-info/RECORD": record})
    check = f"test -f {site}/hook.pth || {UNITTEST}"
    assert goal(f"echo import os > {site}/hook.pth", check=check).exit_code == code
