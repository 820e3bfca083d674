"""Lists the sources of the packages that pip has installed here from folders, by folder."""

from __future__ import annotations

import json
import os
import sys
import sysconfig
from importlib import metadata
from urllib.parse import unquote, urlparse

COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".inc", ".pyx", ".rs")
SIGNS_OF_OUTPUT = ("CMakeCache.txt", "CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")


def sources_of(package: metadata.Distribution, top: str, is_editable: bool) -> list[str]:
    installed = [str(file) for file in package.files or []]
    # An editable package's libraries may lie among its sources.
    has_libraries = any(name.endswith(".so") for name in installed) or (
        is_editable and "-none-any" not in (package.read_text("WHEEL") or "")
    )
    modules = {name for name in installed if name.endswith(".py")}
    found = []
    for folder, below, names in os.walk(top):
        is_output = any(sign in names + below for sign in SIGNS_OF_OUTPUT)
        if folder != top and is_output:
            below.clear()
            continue
        below[:] = [name for name in below if not name.startswith(".") and name != "build"]
        for path in (os.path.join(folder, name) for name in names):
            parts = path.split(os.sep)
            is_installed = any("/".join(parts[start:]) in modules for start in range(len(parts)))
            is_compiled = path.endswith((*COMPILED, ".cmake", "/CMakeLists.txt"))
            if (is_installed or has_libraries and is_compiled) and path.isprintable():
                found.append(path)
    return found


sources = {}
for package in metadata.distributions(path=[sysconfig.get_path("platlib")]):
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if "dir_info" in origin:
        top = unquote(urlparse(origin["url"]).path)
        sources[top] = sources_of(package, top, origin["dir_info"].get("editable", False))
with open(sys.argv[1], "w", encoding="utf-8") as answer:
    json.dump(sources, answer)
