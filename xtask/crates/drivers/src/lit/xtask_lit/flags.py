"""lit's flags that xtask does not honour. lit parses them itself, so every spelling counts."""

from __future__ import annotations

import sys
from typing import Any

import lit.cl_arguments
import lit.util

# By where lit keeps each flag's value: the flag, and what to use in its place.
NOT_HONOURED = {
    "workers": ("-j", "use xtask's -j"),
    "max_failures": ("--max-failures", "use --max-fail"),
    "timeout": ("--max-time", "use the test's `timeout`"),
    "ignoreFail": ("--ignore-fail", "use `xfail_if`"),
    "filterFailed": ("--filter-failed", "use --rerun-failed"),
    "incremental": ("--incremental", "use --rerun-failed"),
    "allow_empty_runs": ("--allow-empty-runs", "a suite without tests is an error"),
    "output": ("--output", "use --json"),
    "resultdb_output": ("--resultdb-output", "use --json"),
    "xunit_xml_output": ("--xunit-xml-output", "use --junit"),
    "time_trace_output": ("--time-trace-output", "use --html"),
    "time_tests": ("--time-tests", "use --html or --json"),
}

RUNS_NO_TEST = {
    "noExecute": "--no-execute",
    "show_suites": "--show-suites",
    "show_tests": "--show-tests",
    "show_used_features": "--show-used-features",
}


def watch() -> list[str]:
    """Returns a list that has the warnings once lit has read its flags."""
    warnings: list[str] = []
    parse = lit.cl_arguments.parse_args

    def parse_args(*args: Any, **keys: Any) -> Any:
        # This is the default of -j, which could not be told from the same number given.
        count_cores, lit.util.usable_core_count = lit.util.usable_core_count, lambda: None
        options = parse(*args, **keys)
        lit.util.usable_core_count = count_cores
        for name, flag in RUNS_NO_TEST.items():
            if getattr(options, name, None):
                sys.exit(f"error: with {flag}, lit runs no test")
        for name, (flag, instead) in NOT_HONOURED.items():
            if getattr(options, name, None):
                warnings.append(f"lit's {flag} is not honoured: {instead}")
                setattr(options, name, None)
        order = lit.cl_arguments.TestOrder
        if order(options.order) != order.SMART:
            instead = "use --shuffle, or `serial` for the order of the ids"
            warnings.append(f"lit's --order is not honoured: {instead}")
        # --max-tests and --num-shards must pick the same tests in every process.
        options.order = order.LEXICAL
        # An old lit's external shell tells only with this which `RUN:` line has failed.
        options.echoAllCommands = True
        return options

    lit.cl_arguments.parse_args = parse_args
    return warnings
