"""Completes a venv that one wheel has been installed into, with links to what it needs of the SDK.

The venv's interpreter runs this while it still sees all of the SDK. argv[1] is a request in JSON.
"""

from __future__ import annotations

import importlib
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

# pip is there, since it has installed the wheel. `packaging` itself may not be.
requirements = importlib.import_module("pip._vendor.packaging.requirements")

TEST_EXTRAS = ("test", "tests", "testing", "dev")
# lit needs psutil for its timeouts.
RUNNERS = ["pytest", "lit", "psutil"]


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(package: metadata.Distribution) -> str:
    return normal(package.metadata["Name"] or "")


def folder_of(package: metadata.Distribution) -> Path:
    return Path(str(package.locate_file("")))


def top_level_of(package: metadata.Distribution) -> set[str]:
    return {*(package.read_text("top_level.txt") or "").split(), name_of(package).replace("-", "_")}


def files_of(package: metadata.Distribution) -> list[Path]:
    """From its folder. One that the system's package manager has installed may list only its modules."""
    if package.read_text("RECORD") is not None:
        return [Path(file) for file in package.files or [] if "__pycache__" not in file.parts]
    names = top_level_of(package)
    entries = os.listdir(folder_of(package))
    return [Path(entry) for entry in entries if re.split(r"[-.]", entry)[0] in names]


def modules_of(package: metadata.Distribution) -> set[str]:
    """The names at the top of its folder, and for an editable one the names that it is imported by."""
    return {file.parts[0].partition(".")[0] for file in files_of(package)} | top_level_of(package)


def read_requirements(path: Path, seen: set[Path]) -> list[str]:
    if path.resolve() in seen or not path.is_file():
        return []
    seen.add(path.resolve())
    found = []
    for line in path.read_text(errors="replace").splitlines():
        line = re.split(r"(?:^|\s)#|\s--|\\$", line)[0].strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[=\s]*(.+)", line):
            found += read_requirements(path.parent / included[1], seen)
        elif line:
            found.append(line)
    return found


class Venv:
    def __init__(self, site: Path) -> None:
        self.site = site
        [self.wheel] = metadata.distributions(path=[str(site)])
        self.name = name_of(self.wheel)
        self.own_files = files_of(self.wheel)
        # The first of each name is the one that Python would import.
        self.installed: dict[str, metadata.Distribution] = {}
        self.older_copies: set[Path] = set()
        for package in metadata.distributions():
            if name_of(package) != self.name:
                self.installed.setdefault(name_of(package), package)
            elif folder_of(package) != site:
                self.older_copies.update(folder_of(package) / file for file in files_of(package))
        # The files and folders of the SDK of which the venv has a copy, and no link.
        self.copied: list[Path] = []
        # The links and scripts that `link` has made.
        self.lent: list[Path] = []

    def closure(self, wanted: Iterable[str]) -> set[str]:
        """The installed packages that these requirements name, and all that those require."""
        pending = [(text, "") for text in wanted]
        seen: set[tuple[str, str]] = set()
        while pending:
            text, extra = pending.pop()
            try:
                requirement = requirements.Requirement(text)
            except requirements.InvalidRequirement:
                continue
            name = normal(requirement.name)
            package = self.wheel if name == self.name else self.installed.get(name)
            marker = requirement.marker
            if not package or marker and not marker.evaluate({"extra": extra}):
                continue
            for part in ("", *requirement.extras):
                if (name, part) not in seen:
                    seen.add((name, part))
                    pending += [(text, part) for text in package.requires or []]
        return {name for name, _ in seen} - {self.name}

    def with_extras(self, for_tests: bool) -> list[str]:
        extras = self.wheel.metadata.get_all("Provides-Extra") or []
        chosen = [extra for extra in extras if (normal(extra) in TEST_EXTRAS) == for_tests]
        return [self.name, *(f"{self.name}[{extra}]" for extra in chosen)]

    def hosts(self, own: Path, theirs: Path) -> list[tuple[Path, Path]]:
        """The folders below `own` that the wheel has put into a package of `theirs`, each with that package."""
        found = []
        for folder in own.iterdir():
            other = theirs / folder.name
            if folder.is_symlink() or not (folder.is_dir() and other.is_dir()):
                continue
            start = other / "__init__.py"
            if not start.exists():
                found += self.hosts(folder, other)
            elif start not in self.older_copies and not (folder / "__init__.py").exists():
                found.append((folder, other))
        return found

    def merge(self, own: Path, host: Path) -> None:
        self.copied.append(host)
        for entry in host.iterdir():
            place = own / entry.name
            if entry.name == "__pycache__" or entry in self.older_copies:
                continue
            if os.path.lexists(place):
                # The wheel's own packages get nothing, so that an older copy cannot fill their gaps.
                is_folder = place.is_dir() and not place.is_symlink()
                if is_folder and entry.is_dir() and not (place / "__init__.py").exists():
                    self.merge(place, entry)
            elif entry.suffix == ".py":
                # A host looks for plugins beside its own file, and may resolve links first.
                shutil.copy2(entry, place)
                self.copied.append(entry)
            elif entry / "__init__.py" not in self.older_copies:
                place.symlink_to(entry)

    def join_hosts(self, folders: list[Path]) -> list[str]:
        """Returns the names of the hosts' packages."""
        names = []
        for folder in folders:
            for own, host in self.hosts(self.site, folder):
                self.merge(own, host)
                start = host.relative_to(folder) / "__init__.py"
                names += [
                    name for name, package in self.installed.items() if start in files_of(package)
                ]
        return names

    def link(self, package: metadata.Distribution) -> None:
        folder, units = folder_of(package), set()
        for file in files_of(package):
            if file.parts[0] == "..":
                self.link_outside(folder / file, Path(os.path.normpath(self.site / file)))
                continue
            # Several packages may share a folder that has no `__init__.py`, as NVIDIA's do.
            for unit in [*list(file.parents)[-2::-1], file]:
                is_package = (folder / unit / "__init__.py").exists()
                if is_package or unit in units or unit.suffix == ".dist-info":
                    break
            units.add(unit)
        for unit in sorted(units):
            self.make_link(folder / unit, self.site / unit)

    def link_outside(self, original: Path, place: Path) -> None:
        """A script gets the venv's interpreter, since its own would see all of the SDK."""
        is_free = Path(sys.prefix) in place.parents and not os.path.lexists(place)
        if not is_free or not original.is_file():
            return
        with original.open("rb") as file:
            start = file.read(512)
        if place.parent.name == "bin" and re.match(rb"#!(/bin/sh\n'''exec')?.*python", start):
            command = shlex.join([sys.executable, str(original)])
            place.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            place.chmod(0o755)
            self.lent.append(place)
        else:
            self.make_link(original, place)

    def make_link(self, original: Path, place: Path) -> None:
        # Below a link, we would write into the SDK.
        folders = [folder for folder in place.parents if Path(sys.prefix) in folder.parents]
        is_below_link = any(folder.is_symlink() and folder.name != "lib64" for folder in folders)
        if original.exists() and not os.path.lexists(place) and not is_below_link:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(original)
            self.lent.append(place)


def main() -> None:
    request = json.loads(sys.argv[1])
    venv = Venv(Path(request["site"]))
    hosts = venv.join_hosts([Path(folder) for folder in request["folders"]])
    declared = venv.closure(venv.with_extras(for_tests=False) + hosts)

    of_tests = request["of_tests"] + RUNNERS + venv.with_extras(for_tests=True)
    for path in request["requirement_files"]:
        of_tests += read_requirements(Path(path), set())
    for name, package in venv.installed.items():
        if any(entry.group == "pytest11" for entry in package.entry_points):
            of_tests.append(name)
    required = venv.closure([venv.name, *hosts])
    for name in sorted(required):
        venv.link(venv.installed[name])
    required_links = len(venv.lent)
    for name in sorted((declared | venv.closure(of_tests)) - required):
        venv.link(venv.installed[name])

    allowed = modules_of(venv.wheel).union(*(modules_of(venv.installed[name]) for name in declared))
    owners = {
        module: name for name, package in venv.installed.items() for module in modules_of(package)
    }
    rules = {
        "name": venv.name,
        "files": [str(file) for file in venv.own_files if file.suffix == ".py"],
        "allowed": sorted(allowed),
        "owners": {module: name for module, name in owners.items() if module not in allowed},
    }
    entries = [
        file for file in venv.own_files if len(file.parts) == 1 or file.name == "__init__.py"
    ]
    answer = {
        "copied": venv.copied,
        "not_required": venv.lent[required_links:],
        "entry_files": entries,
        "rules": rules,
    }
    print("\nxtask-answer " + json.dumps(answer, default=str))


main()
