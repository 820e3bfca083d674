"""Has the package in the working folder built into a wheel, and says what its build backend read.

argv[1] is a request in JSON. Calling the hook directly saves pip's start, and a second run of the
backend for metadata. After a failure, the request is for the hook that lists requirements.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from typing import Any

read: set[str] = set()
written: set[str] = set()
build_command: dict[str, Any] = {}
own_variables = dict(os.environ)


def note(event: str, args: tuple[Any, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir"):
        path = "." if args[0] is None else args[0]
        if isinstance(path, (str, bytes, os.PathLike)):
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            (written if writes else read).add(os.path.abspath(os.fsdecode(path)))
    elif event == "subprocess.Popen" and isinstance(args[1], list) and not build_command:
        words = [os.fsdecode(word) for word in args[1]]
        if words[1:2] == ["--build"]:
            given = (args[3] or {}).items()
            added = {name: value for name, value in given if own_variables.get(name) != value}
            build_command.update(words=words, variables=added)


def is_text(path: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in path)


def build(backend: Any, request: dict[str, Any]) -> dict[str, Any]:
    backend.build_wheel(request["wheel_folder"], request["settings"] or None)
    # The source of cached bytecode is never opened.
    for loaded in list(sys.modules.values()):
        source = getattr(loaded, "__dict__", {}).get("__file__")
        if isinstance(source, str):
            read.add(os.path.abspath(source))
    return {
        "read": sorted(path for path in read - written if is_text(path)),
        "written": sorted(path for path in written if is_text(path)),
        "build_command": build_command or None,
    }


def main() -> None:
    request = json.loads(sys.argv[1])
    # Only what the package itself puts there may come before the interpreter's own folders.
    here = os.path.dirname(os.path.realpath(__file__))
    others = [entry for entry in sys.path if os.path.realpath(entry) != here]
    sys.path[:] = request["backend_path"] + others
    del sys.argv[1:]
    sys.addaudithook(note)

    module, _, attributes = request["backend"].partition(":")
    backend: Any = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)
    if request["hook"] == "build_wheel":
        answer = build(backend, request)
    else:
        answer = getattr(backend, request["hook"])(request["settings"] or None)
    with open(request["answer"], "w", encoding="utf-8") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main()
