"""Runs the tests that xtask asks for, one by one, as one of lit's own workers would."""

from __future__ import annotations

import copy
import json
import os
import pickle
import signal
import socket
import sys
from typing import Any

import lit.formats
import lit.Test
import lit.worker

from . import environment
from .scratch import Scratch
from .transcript import Transcript
from .verdict import verdict


def fresh_copy(test: Any) -> Any:
    """Running a test changes it and its configuration. lit's workers get theirs by pickle too."""
    try:
        return pickle.loads(pickle.dumps(test))
    except (pickle.PicklingError, AttributeError, TypeError):
        return copy.deepcopy(test)


def dumps(message: object) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"


def write_log(text: str) -> None:
    sys.stderr.flush()
    sys.stdout.flush()
    with open(1, "wb", closefd=False) as log:
        log.write(text.encode(errors="replace"))


class Server:
    def __init__(self, tests: dict[str, Any], lit_config: Any) -> None:
        self.tests = tests
        self.lit_config = lit_config
        self.transcript = Transcript()
        self.scratch = Scratch()
        self.is_running = False
        self.is_stopped = False

    def stop(self, *_: object) -> None:
        """The test's commands get the signal too, so lit will return with what they printed."""
        if not self.is_running:
            sys.exit(1)
        self.is_stopped = True

    def serve(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.stop)
        with socket.socket(fileno=descriptor) as channel:
            channel.setblocking(True)

            def send(**message: object) -> None:
                write_log("")
                channel.sendall(dumps(message))

            requests = map(json.loads, channel.makefile("rb"))
            wanted = next(requests)["files"]
            paths = {name: test.getSourcePath() for name, test in self.tests.items()}
            files = set(paths.values() if wanted is None else wanted)
            send(collected=[name for name, path in paths.items() if path in files])
            for request in requests:
                if request["asks_if_called"]:
                    send(is_calling=True)
                temp = request["env"].pop("XTASK_LIT_TEMP")
                status, reason = self.run(request["test"], temp, request["env"])
                send(status=status, reason=reason)

    def run_alone(self, name: str, temp: str) -> int:
        """For `--debug`, under which only the exit code counts."""
        status, reason = self.run(name, temp, {})
        print(f"{status}: {reason}" if reason else status)
        return int(status in ("failed", "xpassed", "timeout", "error"))

    def run(self, name: str, temp: str, variables: dict[str, str]) -> tuple[str, str]:
        if name not in self.tests:
            return "error", "lit no longer finds this test"
        test = fresh_copy(self.tests[name])
        environment.set_for_case(test.config.environment, variables)
        self.is_running = True
        with self.scratch.using(temp):
            test.setResult(lit.worker._execute(test, self.lit_config))
        self.is_running = False
        result = test.result
        if getattr(test, "gtest_json_file", None) and not self.is_stopped:
            result = self.sum_up_google_tests(test)
        passes = "PASS", "FLAKYPASS", "FIXED", "XPASS"
        has_passed = result.code.name in passes and not self.is_stopped
        write_log(self.transcript.take(result.output or "", has_passed))
        if self.is_stopped:
            sys.exit(1)
        return verdict(result)

    def sum_up_google_tests(self, shard: Any) -> Any:
        """In its GoogleTest format, lit runs a shard of a binary, and then judges each test of it."""
        tests, _ = lit.formats.GoogleTest.post_process_shard_results([shard], [shard])
        lines = [f"{test.result.code.name}: {test.getFullName()}\n" for test in tests]
        failed = [test.result.code for test in tests if test.isFailure()]
        if failed:
            code = failed[0]
        elif all(test.result.code is lit.Test.SKIPPED for test in tests):
            code = lit.Test.SKIPPED
        else:
            code = lit.Test.XFAIL if shard.result.code is lit.Test.XFAIL else lit.Test.PASS
        return lit.Test.Result(code, "".join(lines) + shard.result.output)
