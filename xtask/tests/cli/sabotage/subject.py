"""subject.c for pytest. Like a framework, it reads its data and environment as it is imported."""

import os
from collections.abc import Callable
from pathlib import Path

import pytest

ENVIRONMENT = os.environ.copy()
DATA = {path.name: path.read_bytes() for path in Path(__file__).with_name("data").iterdir()}
LEAKS: list[str] = []


def load_kernel() -> Callable[[], bytes] | None:
    """What names the victim's behaviour, if a library decides it."""
    if "KERNEL" not in ENVIRONMENT:
        return None
    import ctypes

    code = ctypes.CDLL(ENVIRONMENT["KERNEL"]).code
    code.restype = ctypes.c_char_p
    return code


def perform(behaviour: str) -> None:
    for line in DATA[behaviour].decode().split("\n"):
        action, _, rest = line.partition(" ")
        if action == "say":
            print(rest, flush=True)
        elif action == "write":
            source, output = rest.split()
            Path(os.environ["OUT"], output).write_bytes(DATA[source])
        elif action == "fail":
            raise AssertionError(rest)
        elif action == "skip":
            pytest.skip("no device here")
        elif action == "signal":
            os.kill(os.getpid(), int(rest))
        elif action == "exit":
            os._exit(int(rest))
        elif action == "leak":
            LEAKS.append(behaviour)


def run_test(name: str, code: str) -> None:
    perform("each")
    if ENVIRONMENT["XTASK_TARGET"] == "reference":
        perform("bystander")
    elif name == "victim":
        perform(KERNEL().decode() if KERNEL else code)
    else:
        perform(name)


def tear_down() -> None:
    assert not LEAKS, "a buffer was never freed"
    perform("tear_down")


KERNEL = load_kernel()
perform("set_up")
