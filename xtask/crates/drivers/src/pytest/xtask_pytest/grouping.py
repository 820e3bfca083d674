"""Finds the tests that have to run in order on one worker, for xdist's sake or a plugin's."""

from __future__ import annotations

from collections.abc import Callable

import pytest

from .options import Keys

SET_SPREAD = 'set `spread = "test"`'
# The marks by which plugins move tests, by the plugin's package.
ORDER_MARKS = {
    "pytest_order": {"order"},
    "pytest_ordering": {"run", "first", "second", "second_to_last", "last"},
    "pytest_depends": {"depends"},
}


def has_plugin(config: pytest.Config, package: str) -> bool:
    names = (getattr(plugin, "__name__", "") for plugin in config.pluginmanager.get_plugins())
    return any(name.partition(".")[0] == package for name in names)


def xdist_group(item: pytest.Item) -> str | None:
    marks = item.iter_markers("xdist_group")
    names = {
        str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks
    }
    return "_".join(sorted(names)) or None


class Grouping:
    """Groups that share a test are one group."""

    def __init__(self, session: pytest.Session, keys: Keys, dist: str) -> None:
        self.config = session.config
        self.items = session.items
        self.keys = keys
        self.warnings: list[str] = []
        self.merged_into: dict[str, str] = {}
        self.groups: dict[pytest.Item, str] = {}
        if keys.spread:
            self.follow_xdist(dist)
        elif not keys.serial:
            self.warn_of_xdist()
        self.follow_dependencies()
        self.follow_order()
        if self.groups and not keys.spread and keys.isolation == "session":
            files = {item.path for item in self.groups}
            self.join("file", lambda item: str(item.path) if item.path in files else None)

    def group_of(self, item: pytest.Item) -> str | None:
        return self.leader(self.groups[item]) if item in self.groups else None

    def leader(self, group: str) -> str:
        while group in self.merged_into:
            group = self.merged_into[group]
        return group

    def join(self, kind: str, name_of: Callable[[pytest.Item], str | None]) -> None:
        for item in self.items:
            if name := name_of(item):
                group = self.leader(f"{kind} {name}")
                earlier = self.leader(self.groups.setdefault(item, group))
                if earlier != group:
                    self.merged_into[group] = earlier

    def follow_xdist(self, dist: str) -> None:
        if dist == "loadfile":
            self.join("file", lambda item: str(item.path))
        elif dist == "loadscope":
            self.join("scope", lambda item: item.parent.nodeid if item.parent else None)
        elif dist == "each":
            self.warnings.append("pytest's --dist each has no effect; use `params` or targets")
        self.join("xdist_group", xdist_group)

    def warn_of_xdist(self) -> None:
        if any(map(xdist_group, self.items)):
            self.warnings.append(f"the mark xdist_group has no effect; {SET_SPREAD}")
        if any("worker_id" in getattr(item, "fixturenames", ()) for item in self.items):
            self.warnings.append(f"every worker has the same worker_id; {SET_SPREAD}")

    def follow_dependencies(self) -> None:
        """pytest-dependency keeps its results in the process."""
        if not has_plugin(self.config, "pytest_dependency"):
            return
        marks = [mark for item in self.items for mark in item.iter_markers("dependency")]
        if not marks:
            return
        if self.keys.isolation != "session":
            self.warnings.append(
                'pytest-dependency skips every test that depends on another; set `isolation = "session"`'
            )
            return
        crosses_files = any(mark.kwargs.get("scope") in ("session", "package") for mark in marks)
        marks_all = str(self.config.getini("automark_dependency")).lower() in ("true", "yes", "1")

        def name_of(item: pytest.Item) -> str | None:
            if not (marks_all or item.get_closest_marker("dependency")):
                return None
            return "all" if crosses_files else str(item.path)

        self.join("dependency", name_of)

    def follow_order(self) -> None:
        for package, names in ORDER_MARKS.items():
            if self.keys.serial or not has_plugin(self.config, package):
                continue
            if any(mark.name in names for item in self.items for mark in item.iter_markers()):
                plugin = package.replace("_", "-")
                self.warnings.append(f"the order that {plugin} gives needs `serial = true`")
