"""The flags that xtask takes over from pytest, or refuses."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import pytest


class Keys(NamedTuple):
    """The keys of the `[[test]]` that matter inside pytest."""

    isolation: str = "session"
    # Whether it is "test".
    spread: bool = False
    serial: bool = False
    coverage: bool = False


class Flag(NamedTuple):
    name: str
    # Its attribute of `config.option`, and the value that turns it off.
    attribute: str
    off: object
    advice: str


XDIST_ADVICE = """use xtask's -j, and set `spread = "test"`"""
XDIST = [
    Flag("-n", "numprocesses", 0, XDIST_ADVICE),
    Flag("--dist", "dist", "no", XDIST_ADVICE),
    Flag("-d", "distload", False, XDIST_ADVICE),
]
# These rest on one process that sees the whole run.
TAKEN_OVER = [
    Flag("--looponfail", "looponfail", False, "use xtask's --watch"),
    Flag("-x or --maxfail", "maxfail", 0, "use xtask's --max-fail"),
    Flag("--junitxml", "xmlpath", None, "use xtask's --junit"),
    Flag("--lf", "lf", False, "use xtask's --rerun-failed"),
    Flag("--ff", "failedfirst", False, "use xtask's --rerun-failed"),
    Flag("--nf", "newfirst", False, "use xtask's --changed"),
    Flag("--sw", "stepwise", False, "use xtask's --rerun-failed"),
    Flag("--sw-skip", "stepwise_skip", False, "use xtask's --rerun-failed"),
    Flag("--sw-reset", "stepwise_reset", False, "use xtask's --rerun-failed"),
]
NEEDS_COVERAGE = [Flag("--cov", "cov_source", [], "set `coverage = true`")]
NOT_FOR_COVERAGE = [
    Flag("--no-cov-on-fail", "no_cov_on_fail", False, "the report follows every whole run"),
]
NEEDS_A_TERMINAL = [
    Flag("--pdb", "usepdb", False, "use xtask's --debug"),
    Flag("--trace", "trace", False, "use xtask's --debug"),
]
RUNS_NO_TEST = {
    "--collect-only": "collectonly",
    "--setup-only": "setuponly",
    "--setup-plan": "setupplan",
    "--fixtures": "showfixtures",
    "--fixtures-per-test": "show_fixtures_per_test",
    "--markers": "markers",
    "--cache-show": "cacheshow",
    "--help": "help",
    "--version": "version",
}


def most_warnings(config: pytest.Config) -> str | None:
    if not hasattr(config.option, "max_warnings"):  # an older pytest
        return None
    limits = config.option.max_warnings, config.getini("max_warnings")
    return next((str(limit) for limit in limits if limit not in (None, "")), None)


def is_wrapper(implementation: Any) -> bool:
    return bool(implementation.hookwrapper or getattr(implementation, "wrapper", False))


def is_pytests_or_ours(implementation: Any) -> bool:
    return implementation.function.__module__.partition(".")[0] in ("_pytest", "xtask_pytest")


def foreign_hooks(hook: Any) -> list[str]:
    """The modules that would take the place of pytest's own implementation of a hook."""
    foreign = (found for found in hook.get_hookimpls() if not is_pytests_or_ours(found))
    return [found.function.__module__ for found in foreign if not is_wrapper(found)]


class Options:
    """Sets options rather than adding flags, whose plugins `-p no:NAME` may have removed."""

    def __init__(self, keys: Keys, is_at_terminal: bool, measures: bool) -> None:
        self.measures = measures
        self.keys = keys
        # What xdist's flags asked for.
        self.dist = "no"
        self.workers: int | None = None
        self.is_at_terminal = is_at_terminal
        self.warnings: list[str] = []
        # Why a limit that the suite sets cannot be judged. Each fails the run.
        self.unjudged_gates: list[str] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser
    ) -> Iterator[None]:
        early_config.known_args_namespace.capture = "no"
        # With these, pytest-cov would wait for xdist's workers.
        vars(early_config.known_args_namespace).update(numprocesses=0, dist="no", distload=False)
        if not self.measures:
            early_config.known_args_namespace.cov_source = []
        if early_config.pluginmanager.is_blocked("cacheprovider"):
            parser.addini("cache_dir", "xtask sets it, and --strict-config would refuse that")
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        options = vars(config.option)
        for name, attribute in RUNS_NO_TEST.items():
            if options.get(attribute):
                raise pytest.UsageError(f"pytest runs no test with {name}; `xtask list` lists them")
        if options.get("no_cov"):
            options.update(cov_source=[], cov_fail_under=None)
        if options.get("cov_source") and options.get("cov_fail_under") and not self.keys.coverage:
            self.unjudged_gates.append(
                "pytest's --cov-fail-under cannot be judged; set `coverage = true`,"
                " or put --no-cov into `args`"
            )
        if self.keys.spread:
            self.take_xdist_flags(options)
        flags = XDIST + TAKEN_OVER + (NOT_FOR_COVERAGE if self.keys.coverage else NEEDS_COVERAGE)
        if self.keys.coverage and not (options.get("cov_source") or options.get("no_cov")):
            self.warnings.append("`coverage` has no effect without pytest-cov's --cov in `args`")
        for flag in flags if self.is_at_terminal else flags + NEEDS_A_TERMINAL:
            if options.get(flag.attribute) and options[flag.attribute] != flag.off:
                self.warnings.append(f"pytest's {flag.name} has no effect; {flag.advice}")
                options[flag.attribute] = flag.off
        options["capture"] = "no"
        if not self.is_at_terminal:
            options.update(verbose=-1, no_header=True)
        if basetemp := options.get("basetemp"):
            os.makedirs(basetemp, exist_ok=True)
            options["basetemp"] = os.path.join(basetemp, f"xtask-{os.getpid()}")
        yield

    def take_xdist_flags(self, options: dict[str, Any]) -> None:
        self.dist = options.get("dist", "no")
        limits = options.get("numprocesses"), options.get("maxprocesses")
        self.workers = min((n for n in limits if isinstance(n, int) and n > 0), default=None)
        for flag in XDIST:
            if flag.attribute in options:
                options[flag.attribute] = flag.off

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config = session.config
        # Each process counts only its own warnings, and one that forks counts none.
        limit = most_warnings(config)
        if limit is not None and (limit != "0" or self.keys.isolation == "fork"):
            self.unjudged_gates.append(
                "pytest's --max-warnings cannot be judged across processes; use `-W error` instead"
            )
        for module in foreign_hooks(config.hook.pytest_runtestloop):
            self.warnings.append(f"the hook pytest_runtestloop of {module} is never called")
