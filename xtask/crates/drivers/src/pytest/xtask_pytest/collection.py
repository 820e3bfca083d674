"""Which files pytest collects, and the listing of what it found."""

from __future__ import annotations

import contextlib
import enum
import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import inputs
from .channel import dumps
from .grouping import Grouping
from .options import Options
from .verdict import skip_reason

LINES_OF_A_TRACEBACK = 30


def text_of(value: object) -> str:
    """A parameter as `param(name=value)` sees it. An address would differ from run to run."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, (list, tuple)):
        return ",".join(map(text_of, value))[:200]
    if isinstance(value, type) or callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    with contextlib.suppress(Exception):
        if " at 0x" not in (text := str(value)):
            return text[:200].replace("\0", r"\x00")  # it becomes an environment variable
    return type(value).__name__


def identify(items: list[pytest.Item]) -> dict[str, pytest.Item]:
    """By node id. pytest lets two items share one, so later ones get a number."""
    by_id: dict[str, pytest.Item] = {}
    for item in items:
        name, number = item.nodeid, 1
        while name in by_id:
            number += 1
            name = f"{item.nodeid}#{number}"
        by_id[name] = item
    return by_id


def describe(name: str, item: pytest.Item, group: str | None) -> dict[str, object]:
    params = getattr(getattr(item, "callspec", None), "params", {})
    marks = (mark.name for mark in item.iter_markers() if mark.name != "parametrize")
    test = {
        "id": name,
        "file": str(item.path),
        "group": group,
        "marks": list(dict.fromkeys(marks)),
        "params": [[key, text_of(value)] for key, value in params.items()],
    }
    return {key: value for key, value in test.items() if value}


class Collection:
    """Collects `files`, or all files. Given a path for the listing, it writes one there."""

    def __init__(self, files: list[str] | None, listing: str, options: Options) -> None:
        self.options = options
        self.files = None if files is None else {Path(file) for file in files}
        self.names = {file.name for file in self.files or ()}
        self.listing = listing
        self.root = Path()
        self.arguments: list[Path] = []
        self.errors: list[str] = []
        # What is one case in place of its tests: it skipped itself, or could not be collected.
        self.stand_ins: list[dict[str, Any]] = []
        self.goes_on_after_errors = False
        # xtask lists again after a crash, and leaves the files that it blames in the listing's place.
        self.crashed: list[dict[str, Any]] = []
        if listing and Path(listing).exists():
            self.crashed = json.loads(Path(listing).read_bytes())["crashed"]
        self.crashed_files = {Path(test["file"]) for test in self.crashed}

    def is_wanted(self, file: Path) -> bool:
        return file not in self.crashed_files and (self.files is None or file in self.files)

    def is_left_out(self, path: Path) -> bool:
        if self.is_wanted(path) or path.name == "__init__.py" or not path.is_file():
            return False
        return path in self.crashed_files or not self.may_share_ids(path)

    def may_share_ids(self, path: Path) -> bool:
        """Outside the root, ids start at their argument. Equal ones are numbered, so none may go."""
        if len(self.arguments) < 2 or self.root in path.parents:
            return False
        return path in self.arguments or path.name in self.names

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        config = session.config
        self.goes_on_after_errors = config.option.continue_on_collection_errors
        self.root = config.rootpath
        self.arguments = [Path(argument.partition("::")[0]) for argument in config.args]
        # pytest does not ask whether to ignore a file that its command line names.
        config.args[:] = [
            argument
            for argument, path in zip(config.args, self.arguments)  # noqa: B905 - Python 3.8
            if not (path.is_absolute() and self.is_left_out(path))
        ]

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return True if self.is_left_out(collection_path) else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        file = collector.getparent(pytest.File)  # type: ignore[type-abstract]
        if not self.listing or file is None:
            yield
            return
        self.note_progress({"id": file.nodeid or file.name, "file": str(file.path)})
        outcome = yield
        if outcome.excinfo is None:  # `sys.exit` on import ends pytest too
            self.note_progress(None)

    def note_progress(self, current: dict[str, str] | None) -> None:
        Path(self.listing).write_bytes(dumps({"current": current, "crashed": self.crashed}))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            ending = report.longreprtext.splitlines()[-LINES_OF_A_TRACEBACK:]
            error = "\n".join([f"in {report.nodeid or 'the root'}:", *ending])
            if self.goes_on_after_errors and report.nodeid:
                breakage = {"reason": f"pytest could not collect the tests {error}"}
                self.stand_ins.append({"id": report.nodeid, "breakage": breakage})
            else:
                self.errors.append(error)
        elif report.skipped:
            self.stand_ins.append({"id": report.nodeid, "skip": skip_reason(report)})

    def write_listing(self, session: pytest.Session) -> None:
        if not self.listing:
            return
        grouping = Grouping(session, self.options.keys, self.options.dist)
        items = identify(session.items).items()
        tests = [describe(name, item, grouping.group_of(item)) for name, item in items]
        tests += self.stand_ins + self.crashed
        listing = {
            "tests": tests,
            "inputs": inputs.finish(),
            "errors": self.errors[:3],
            "warnings": self.options.warnings + grouping.warnings,
            "workers": self.options.workers,
        }
        Path(self.listing).write_bytes(dumps(listing))
