"""Follows lit as it finds its tests, leads it to generated configurations, and names the tests."""

from __future__ import annotations

import collections
import os
import sys
from typing import Any

import lit.discovery
import lit.LitConfig


def source_folder(tree: str) -> str | None:
    """The folder that CMake made this build tree from."""
    try:
        with open(os.path.join(tree, "CMakeCache.txt"), "rb") as cache:
            for line in cache:
                if line.startswith(b"CMAKE_HOME_DIRECTORY:"):
                    return os.path.realpath(os.fsdecode(line.rstrip(b"\r\n").partition(b"=")[2]))
    except OSError:
        pass
    return None


def is_inside(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder


class Discovery:
    def __init__(self, build_trees: list[str]) -> None:
        self.build_trees = build_trees
        self.warnings: list[str] = []
        self.roots: list[str] = []
        self.config_files: set[str] = set()
        self.not_generated: set[str] = set()
        find_config, get_tests = lit.discovery.dirContainsTestSuite, lit.discovery.getTests

        def config_of(folder: str, lit_config: Any, *args: Any, **keys: Any) -> str | None:
            found: str | None = find_config(folder, lit_config, *args, **keys)
            if found and os.path.basename(found) not in lit_config.site_config_names:
                self.config_files.add(os.path.abspath(found))
                found = self.generated_config(folder, lit_config) or found
            if found:
                self.config_files.add(os.path.abspath(found))
            return found

        def tests_of(*args: Any, **keys: Any) -> Any:
            suite, tests = get_tests(*args, **keys)
            if suite:
                self.roots.append(suite.source_root)
            return suite, tests

        def warning(_config: Any, message: str, *_: object, **__: object) -> None:
            self.warnings.append(f"lit warns: {message}")
            print(f"lit: warning: {message}", file=sys.stderr)

        lit.discovery.dirContainsTestSuite, lit.discovery.getTests = config_of, tests_of
        lit.LitConfig.LitConfig.warning = warning

    def generated_config(self, folder: str, lit_config: Any) -> str | None:
        """The site configuration at this folder's place in a build tree, as `llvm-lit` finds it."""
        folder = os.path.realpath(folder)
        for tree in self.build_trees:
            source = source_folder(tree)
            if source and is_inside(folder, source):
                for name in lit_config.site_config_names:
                    path = os.path.join(tree, os.path.relpath(folder, source), name)
                    if os.path.isfile(path):
                        return os.path.normpath(path)
        for name in os.listdir(folder):
            if name.startswith(f"{lit_config.config_prefix}.site."):
                self.not_generated.add(os.path.join(folder, name))
        return None

    def explain_missing_site_configs(self) -> None:
        for template in sorted(self.not_generated):
            print(
                f"error: nothing was found to be generated from {template}: put its backend in"
                ' `uses`, or name the generated file\'s folder, as in lit = "%{build.NAME}/test"',
                file=sys.stderr,
            )

    def identify(self, tests: list[Any]) -> dict[str, Any]:
        """Each test by its path from the suite's root, with the suite's name if that is needed."""
        root = os.path.commonpath(self.roots)
        by_path = collections.defaultdict(list)
        for test in tests:
            path = test.getSourcePath()
            own = os.path.relpath(path, root) if is_inside(path, root) else None
            by_path[own or "/".join([test.suite.name, *test.path_in_suite])].append(test)
        by_id = {}
        for path, sharing in by_path.items():
            # Of a test that two paths lead to, one is enough.
            distinct = list({id(test.suite): test for test in sharing}.values())
            for number, test in enumerate(distinct, 1):
                name = path if len(distinct) == 1 else f"{test.suite.name}/{path}"
                name = name.encode(errors="backslashreplace").decode()
                by_id[f"{name}#{number}" if name in by_id else name] = test
        return dict(sorted(by_id.items()))

    def describe(self, by_id: dict[str, Any], lit_config: Any) -> list[dict[str, Any]]:
        """The tests as xtask lists them."""
        members: collections.Counter[str] = collections.Counter()
        configs = sorted(self.config_files)
        described = []
        for name, test in by_id.items():
            group = test.config.parallelism_group
            group = group(test) if callable(group) else group
            locks = []
            # With a lock for each place in the group, no more than that many run at once.
            if places := lit_config.parallelism_groups.get(group):
                locks.append(f"lit:{group}:{members[group] % places}")
                members[group] += 1
            inputs = [*configs, test.getFilePath()] if test.file_path else configs
            file, schedule = test.getSourcePath(), {"locks": locks}
            described.append({"id": name, "file": file, "schedule": schedule, "detail": inputs})
        return described
