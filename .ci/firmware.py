"""Runs the Cortex-M55 sample on two boards, and holds its verdicts to those under semihosting.

Then it runs again, and one board is killed at a seeded moment.
    .ci/firmware.py XTASK [SEED]
"""

import json
import os
import random
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import m55_board

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "m55-boards"
BOARDS = [WORK / "b0", WORK / "b1"]

Results = dict[str, Any]


def require(condition: bool, message: str) -> None:
    if not condition:
        sys.exit(f"error: {message}")


def run(xtask: Path, title: str, *flags: str) -> Results:
    # Our boards are nobody else's, whatever their names.
    environment = os.environ | {"XTASK_LOCK_DIR": str(WORK / "locks")}
    words = [str(xtask), "test", "tests/tosa/firmware::", "--m55-boards", *flags]
    words += ["--json", "--no-skips", "-j2", "--timeout-scale", "4"]
    done = subprocess.run(
        words, cwd=ROOT, env=environment, capture_output=True, text=True, check=False
    )
    require(done.returncode == 0, f"{title}: exit code {done.returncode}\n{done.stderr[-6000:]}")
    print(f"{title}:", *(line.strip() for line in done.stderr.splitlines()[-2:]), flush=True)
    results: Results = json.loads(done.stdout)
    return results


def cases_on(results: Results, target: str) -> list[Results]:
    """Those that run an image."""
    return [c for c in results["cases"] if c["target"] == target and "::test_m55_" in c["id"]]


def verdicts(results: Results, target: str) -> dict[str, tuple[str, int, float | None]]:
    """Each case's status, attempts and instruction count, by its id less the target."""
    found = {}
    for case in cases_on(results, target):
        count = (case.get("metrics") or {}).get("against_scalar", {}).get("value")
        found[case["id"].replace(f"[{target},", "[")] = (case["status"], case["attempts"], count)
    return found


def bytes_sent(board: Path) -> int:
    """To gdb and to the port, so that a moment can fall in the flashing or in the output."""
    return sum((board / name).stat().st_size for name in ("gdb.log", "port.log"))


def kill_first_to_send(count: int, killed: list[str], run_is_over: threading.Event) -> None:
    while not run_is_over.wait(0.001):
        for board in BOARDS:
            if bytes_sent(board) > count:
                m55_board.stop(board)
                killed.append(board.name)
                return


def check(xtask: Path, seed: int) -> None:
    for board in BOARDS:
        m55_board.start(board)
    results = run(xtask, "under semihosting and on two boards")
    expected, seen = verdicts(results, "m55"), verdicts(results, "m55-board")
    statuses = {status for status, _, _ in expected.values()}
    require(statuses == {"passed", "xfailed"}, f"the sample gave {statuses} under semihosting")
    require(seen == expected, f"the boards gave\n{seen}\nand not\n{expected}")
    require(not results.get("set_aside"), f"{results.get('set_aside')} set aside")
    for case in cases_on(results, "m55-board"):
        require(bool(case["ran"]["devices"]), f"{case['id']} ran on no board")

    # One board is sure to send half.
    count = random.Random(seed).randrange(sum(map(bytes_sent, BOARDS)) // 3)
    for board in BOARDS:
        m55_board.start(board)
    killed: list[str] = []
    run_is_over = threading.Event()
    killer = threading.Thread(target=kill_first_to_send, args=(count, killed, run_is_over))
    killer.start()
    try:
        title = f"seed {seed}, a board killed after {count} bytes"
        results = run(xtask, title, "--target", "m55-board")
    finally:
        run_is_over.set()
        killer.join()
    seen = verdicts(results, "m55-board")
    require(seen == expected, f"the boards gave\n{seen}\nand not\n{expected}")
    set_aside = [entry["device"] for entry in results.get("set_aside", [])]
    require(bool(killed) and set_aside == killed, f"{killed} killed, and {set_aside} set aside")


def main() -> None:
    try:
        check(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 1)
    finally:
        for board in BOARDS:
            m55_board.stop(board)


if __name__ == "__main__":
    main()
