"""Writes a random pytest suite for each seed, as sibling folders. Usage: FOLDER FIRST_SEED COUNT

Fixtures and hooks note what they do in the file that $EVENTS names. No test depends on another.
"""

import random
import sys
from pathlib import Path
from textwrap import indent

SCOPES = ["session", "package", "module", "class", "function"]
FOLDERS = ["plain", "with space", "naïve", "a.b", "-dash", "100%{x}", "it's#1", "[x]"]
IDS = ["f32", "a b", "a::b", "[1]", "", "é", "a/b", "a\nb", "x" * 300, "%{y}", "#2", "same", "same"]
TROUBLES = [
    "assert 1 == 2",
    "raise OSError('no device')",
    "pytest.fail('told to')",
    "pytest.skip('not here')",
    "pytest.xfail('known')",
    "pytest.importorskip('surely_absent')",
]
MARKS = [
    "skip",
    "skipif(True, reason='never')",
    "skipif('1 == 2')",
    "skipif('no such syntax')",
    "xfail",
    "xfail(strict=True)",
    "xfail(run=False)",
    "xfail(raises=OSError)",
    "xfail(False, reason='mended')",
    "filterwarnings('error')",
    "usefixtures('absent')",
]
UNITTEST_MARKS = ["@unittest.skip('off')", "@unittest.expectedFailure"]
IMPORTS = "import unittest, warnings\nimport pytest\nfrom events import note\n"

EVENTS = """\
import os

def note(*words):
    with open(os.environ["EVENTS"], "a") as file:
        print(*map(ascii, words), file=file)
"""
ROOT_HOOKS = """\
from events import note

def pytest_runtest_teardown(item, nextitem):
    note("after", item.nodeid, "comes", nextitem and nextitem.nodeid)
"""
# Each applies to the tests below its conftest whose names end in the digit.
HOOKS = [
    """\
def pytest_runtest_setup(item):
    if item.name.endswith("{digit}"):
        {trouble}
""",
    """\
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown(item, nextitem):
    yield
    note("leaves the module", nextitem is None or nextitem.module is not item.module)
""",
    """\
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if item.name.endswith("{digit}") and report.when == "call" and report.passed:
        report.outcome, report.longrepr = "failed", "a hook found a leak"
""",
    """\
def pytest_itemcollected(item):
    if item.name.endswith("{digit}"):
        item.add_marker(pytest.mark.{mark})
""",
]


class Suite:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.random = random.Random(seed)
        self.names = 0
        self.file_count = self.random.randint(1, 3)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def name(self, stem: str) -> str:
        self.names += 1
        return f"{stem}_{self.seed}_{self.names}"

    def action(self, chance_of_trouble: float) -> str:
        return self.random.choice(TROUBLES) if self.chance(chance_of_trouble) else "pass"

    def ids(self) -> list[str]:
        return self.random.sample(IDS, self.random.choice([0, 1, 2, 2, 2, 3]))

    def fixture(self, known: dict[str, str]) -> str:
        """Adds it to `known`, which has each fixture's scope."""
        name, scope = self.name("fixture"), self.random.choice(SCOPES)
        wider = [other for other in known if SCOPES.index(known[other]) <= SCOPES.index(scope)]
        arguments = ["request", *self.some(wider)]
        known[name] = scope
        options = f"scope={scope!r}, autouse={self.chance(0.2)}"
        # For these pytest would interleave the files, which xtask keeps whole.
        reorders_files = scope in ("session", "package") and self.file_count > 1
        if not reorders_files and self.chance(0.2):
            options += f", params={self.ids()!r}"
        return (
            f"@pytest.fixture({options})\n"
            f"def {name}({', '.join(arguments)}):\n"
            f"    note('set up', {name!r}, getattr(request, 'param', None))\n"
            f"    {self.action(0.1)}\n"
            "    yield\n"
            f"    note('tear down', {name!r})\n"
            f"    {self.teardown()}\n"
        )

    def teardown(self) -> str:
        return self.random.choice(TROUBLES[:3]) if self.chance(0.12) else "pass"

    def some(self, names: list[str]) -> list[str]:
        return self.random.sample(names, self.random.randint(0, min(2, len(names))))

    def fixtures(self, known: dict[str, str]) -> str:
        return "".join(self.fixture(known) for _ in range(self.random.randint(0, 2)))

    def test(self, known: dict[str, str], arguments: list[str]) -> str:
        text = f"@pytest.mark.{self.random.choice(MARKS)}\n" if self.chance(0.3) else ""
        arguments = arguments + self.some(list(known))
        if self.chance(0.2):
            text += f"@pytest.mark.parametrize('value', {self.ids()!r})\n"
            arguments.append("value")
        body = self.action(0.3)
        if self.chance(0.1):
            body = self.random.choice(["warnings.warn('slow path')", "raise SystemExit(0)"])
        name = self.name("test")
        return text + f"def {name}({', '.join(arguments)}):\n    note({name!r})\n    {body}\n"

    def test_class(self, known: dict[str, str]) -> str:
        body = f"def setup_method(self): {self.action(0.1)}\n"
        body += f"def teardown_class(cls): note('class ends'); {self.teardown()}\n"
        body += "".join(self.test(known, ["self"]) for _ in range(self.random.randint(1, 2)))
        return f"class {self.name('Test')}:\n{indent(body, '    ')}"

    def unittest_class(self) -> str:
        body = f"@classmethod\ndef setUpClass(cls): note('setUpClass'); {self.action(0.15)}\n"
        body += f"@classmethod\ndef tearDownClass(cls): note('tearDownClass'); {self.teardown()}\n"
        body += f"def setUp(self): {self.action(0.1)}\ndef tearDown(self): {self.teardown()}\n"
        for _ in range(self.random.randint(1, 2)):
            if self.chance(0.3):
                body += self.random.choice(UNITTEST_MARKS) + "\n"
            within = "with self.subTest(n=1): " if self.chance(0.3) else ""
            body += f"def {self.name('test')}(self):\n    {within}{self.action(0.4)}\n"
        return f"class {self.name('Case')}(unittest.TestCase):\n{indent(body, '    ')}"

    def module(self, outer: dict[str, str]) -> str:
        known, text = dict(outer), IMPORTS
        if self.chance(0.04):
            text += "pytest.importorskip('surely_absent')\n"
        if self.chance(0.15):
            text += f"def setup_module(): note('module starts'); {self.action(0.3)}\n"
            text += f"def teardown_module(): note('module ends'); {self.teardown()}\n"
        text += self.fixtures(known)
        for _ in range(self.random.randint(2, 5)):
            if self.chance(0.6):
                text += self.test(known, [])
            elif self.chance(0.5):
                text += self.test_class(known)
            else:
                text += self.unittest_class()
        return text

    def conftest(self, known: dict[str, str]) -> str:
        text = IMPORTS + self.fixtures(known)
        if self.chance(0.4):
            text += self.random.choice(HOOKS).format(
                digit=self.random.randint(0, 9),
                trouble=self.action(1),
                mark=self.random.choice(MARKS[:-1]),
            )
        return text

    def write(self, root: Path) -> None:
        top = root / f"seed{self.seed}" / self.random.choice(FOLDERS)
        package = top / self.name("package")
        package.mkdir(parents=True)
        (package / "__init__.py").touch()
        known: dict[Path, dict[str, str]] = {top: {}}
        (top / "conftest.py").write_text(self.conftest(known[top]))
        known[package] = dict(known[top])
        (package / "conftest.py").write_text(self.conftest(known[package]))
        for _ in range(self.file_count):
            folder = self.random.choice([top, package, package])
            ending = self.random.choice(["", "", " b", "-é"])
            (folder / f"{self.name('test')}{ending}.py").write_text(self.module(known[folder]))


def main() -> None:
    root, first, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    for seed in range(first, first + count):
        Suite(seed).write(root)
    (root / "pytest.ini").write_text("[pytest]\npythonpath = .\n")
    (root / "events.py").write_text(EVENTS)
    (root / "conftest.py").write_text(ROOT_HOOKS)
    # pytest blames the last test for the teardown of all session-wide fixtures.
    (root / "z").mkdir()  # pytest 7 runs the files of a folder before its folders
    (root / "z/test_last.py").write_text("def test_last(): pass\n")


if __name__ == "__main__":
    main()
