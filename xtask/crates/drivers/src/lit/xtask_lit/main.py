"""Lets lit read its flags and configuration and select its tests, then lists or serves them."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import lit.main

from . import environment, flags
from .discovery import Discovery
from .server import Server, dumps


def take_variable(name: str) -> str:
    """What is meant for this process must not reach a test's, which may start xtask again."""
    return os.environ.pop(f"XTASK_LIT_{name}", "")


def main() -> None:
    sys.argv[0] = "lit"
    listing, channel = take_variable("LISTING"), take_variable("CHANNEL")
    only_test, temp = take_variable("TEST"), take_variable("TEMP")
    environment.pass_on(json.loads(take_variable("PASSED")))
    discovery = Discovery(json.loads(take_variable("TREES")))
    warnings = flags.watch()

    def run_tests(tests: list[Any], lit_config: Any, *_: object, **__: object) -> None:
        by_id = discovery.identify(tests)
        if listing:
            found = discovery.describe(by_id, lit_config)
            listed = {"tests": found, "inputs": [], "warnings": warnings + discovery.warnings}
            Path(listing).write_bytes(dumps(listed))
        server = Server(by_id, lit_config)

        def execute() -> None:
            if channel:
                server.serve(int(channel))
            elif only_test:
                sys.exit(server.run_alone(only_test, temp))

        lit.main.execute_in_tmp_dir(SimpleNamespace(tests=tests, execute=execute), lit_config)
        # What is left of `main` reports on a whole run, and writes its times into the sources.
        sys.exit(0)

    lit.main.run_tests = run_tests
    try:
        lit.main.main()
    except SystemExit as end:
        if end.code:
            discovery.explain_missing_site_configs()
        raise
