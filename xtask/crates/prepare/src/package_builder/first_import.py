"""Imports an installed wheel as its user would, and says which of the builder's own files that used.

argv[1] is a request in JSON.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlparse

# The guard is in the wheel's venv.
is_test_code = importlib.import_module("xtask_wheel_guard").is_test_code


def is_module(file: Path, site: Path) -> bool:
    if file.suffix == ".so":
        return f"PyInit_{file.name.partition('.')[0]}".encode() in (site / file).read_bytes()
    return file.suffix == ".py"


def public_modules(files: list[Path], site: Path) -> list[str]:
    """The outermost packages, and the modules at the top."""
    packages = {file.parent for file in files if file.name == "__init__.py"}
    found = [folder.parts for folder in packages if packages.isdisjoint(folder.parents)]
    for file in files:
        if len(file.parts) == 1 and is_module(file, site):
            found.append((file.name.partition(".")[0],))
    return sorted(
        ".".join(parts)
        for parts in found
        if parts
        and all(part.isidentifier() and not part.startswith("_") for part in parts)
        and not is_test_code(os.path.join(*parts))
    )


def editable_folders() -> list[str]:
    folders = []
    for package in metadata.distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            folders.append(unquote(urlparse(origin["url"]).path))
    return folders


def mapped_files() -> set[str]:
    maps = Path("/proc/self/maps")
    lines = os.fsdecode(maps.read_bytes()).splitlines() if maps.exists() else []
    return {line[line.index("/") :] for line in lines if "/" in line}


def nearest(file: Path, folders: list[str]) -> int:
    """The depth of the deepest of `folders` that holds `file`."""
    real = [Path(folder).resolve() for folder in folders]
    return max((len(folder.parts) for folder in real if folder in file.parents), default=0)


def main() -> None:
    request = json.loads(sys.argv.pop(1))
    modules = request["modules"]
    if modules is None:
        modules = public_modules([Path(file) for file in request["files"]], Path(request["site"]))
    users_folders = [*request["users_folders"], sys.base_prefix, *editable_folders()]
    opened: set[str] = set()

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(arguments[0], (str, bytes, os.PathLike)):
            opened.add(os.path.abspath(os.fsdecode(arguments[0])))

    sys.addaudithook(note)
    for module in modules:
        importlib.import_module(module)
    used = {Path(file).resolve() for file in mapped_files() | opened if os.path.isfile(file)}
    builders = [
        str(file)
        for file in sorted(used)
        if nearest(file, request["builders_folders"]) >= max(1, nearest(file, users_folders))
    ]
    print("\nxtask-answer " + json.dumps(builders), file=sys.__stdout__, flush=True)


main()
