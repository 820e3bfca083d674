"""Runs tests/ops on two boards, and holds its verdicts to those of a local run.

Then a board loses power at a seeded moment: once for good, and once with a `reset`.
    .ci/boards.py XTASK [SEED]
"""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BOARD = ROOT / ".ci" / "board"
WORK = ROOT / "target" / "boards"
PROJECT = WORK / "project"
NAMES = ("one", "two")
# Whichever board first sends as many bytes as FUSE holds loses its power. BLOWN then names it.
FUSE, BLOWN = WORK / "fuse", WORK / "blown"


def relay(name: str) -> None:
    """The pool's `connect`: ssh, with a count of what the board sends."""
    ssh = ["ssh", "-F", str(WORK / name / "ssh_config"), "board", "sh"]
    count = WORK / f"{name}.bytes"
    with subprocess.Popen(ssh, stdout=subprocess.PIPE) as process, count.open("ab", 0) as seen:
        assert process.stdout is not None
        while block := os.read(process.stdout.fileno(), 1 << 16):
            seen.write(block)
            if FUSE.exists() and seen.tell() > int(FUSE.read_text()):
                try:
                    BLOWN.symlink_to(name)
                except FileExistsError:
                    pass
                else:
                    subprocess.run([BOARD, "cut", WORK / name], check=True)
                    process.stdout.read()
                    return
            sys.stdout.buffer.write(block)
            sys.stdout.buffer.flush()


def write_manifest(*, has_boards: bool, has_reset: bool) -> None:
    """The samples' own, with `simd` for aarch64. `reference` stays here, for `compare`."""
    simd, delegate, pool = 'platform = "aarch64-linux"\n', "", ""
    if has_boards:
        delegate = 'pool = "boards"\n'
        simd += delegate + 'launcher = "qemu-aarch64 -L /usr/aarch64-linux-gnu"\n'
        connect = [sys.executable, str(Path(__file__).resolve()), "--relay", "%{slot}"]
        pool = f"[pool.boards]\nslots = {json.dumps(NAMES)}\nconnect = {json.dumps(connect)}\n"
    if has_reset:
        pool += f"reset = {json.dumps([str(BOARD), 'start', f'{WORK}/%{{slot}}'])}\n"
    text = (ROOT / "xtask.toml").read_text()
    for table, keys in (("[target.simd]\n", simd), ("[target.delegate]\n", delegate)):
        text = text.replace(table, table + keys)
    (PROJECT / "xtask.toml").write_text(f"{text}\n{pool}")


def run(xtask: Path, title: str) -> tuple[dict[str, Any], str]:
    """Returns the results, and what was said beside them."""
    for path in (BLOWN, *WORK.glob("*.bytes")):
        path.unlink(missing_ok=True)
    # Our boards are nobody else's, whatever their names.
    environment = os.environ | {"XTASK_LOCK_DIR": str(WORK / "locks")}
    words = [str(xtask), "test", "--json", "--no-skips", "-j2", "--timeout-scale", "4"]
    done = subprocess.run(
        words, cwd=PROJECT, env=environment, capture_output=True, text=True, check=False
    )
    require(done.returncode == 0, f"{title}: exit code {done.returncode}\n{done.stderr[-6000:]}")
    print(f"{title}:", *(line.strip() for line in done.stderr.splitlines()[-2:]), flush=True)
    return json.loads(done.stdout), done.stderr


def require(condition: bool, message: str) -> None:
    if not condition:
        sys.exit(f"error: {message}")


def verdicts(results: dict[str, Any]) -> dict[str, tuple[str, int]]:
    return {case["id"]: (case["status"], case["attempts"]) for case in results["cases"]}


def check(xtask: Path, seed: int) -> None:
    write_manifest(has_boards=False, has_reset=False)
    local = verdicts(run(xtask, "here")[0])
    require(any("simd_uses_neon" in name for name in local), "no case ran as aarch64")

    write_manifest(has_boards=True, has_reset=False)
    results, said = run(xtask, "on two boards")
    require(verdicts(results) == local, f"the verdicts differ\n{said}")
    for case in results["cases"]:
        is_remote = case["target"] not in (None, "reference")
        require(bool(case["ran"]["devices"]) == is_remote, f"{case['id']} ran in the wrong place")
    # One board is sure to send half.
    total = sum(path.stat().st_size for path in WORK.glob("*.bytes"))
    moments = random.Random(seed)

    for has_reset in (True, False):
        write_manifest(has_boards=True, has_reset=has_reset)
        FUSE.write_text(str(moments.randrange(total // 3)))
        title = f"seed {seed}, a cut after {FUSE.read_text()} bytes, reset {has_reset}"
        results, said = run(xtask, title)
        require(verdicts(results) == local, f"the verdicts differ\n{said}")
        victim = str(BLOWN.readlink())
        set_aside = [entry["device"] for entry in results.get("set_aside", [])]
        require(set_aside == ([] if has_reset else [victim]), f"{set_aside} set aside\n{said}")
        is_back = f"the device {victim} of the pool boards failed, and is back" in said
        require(is_back == has_reset, f"{victim} was not reset as it should be\n{said}")


def main() -> None:
    if sys.argv[1] == "--relay":
        relay(sys.argv[2])
        return
    for folder in ("backends", "resources", "tests/ops"):
        shutil.rmtree(PROJECT / folder, ignore_errors=True)
        shutil.copytree(ROOT / folder, PROJECT / folder)
    FUSE.unlink(missing_ok=True)
    try:
        for name in NAMES:
            for action in ("remove", "start", "qemu"):
                subprocess.run([BOARD, action, WORK / name], check=True)
        seed = int(sys.argv[2]) if len(sys.argv) > 2 else 1
        check(Path(sys.argv[1]).resolve(), seed)
    finally:
        for name in NAMES:
            subprocess.run([BOARD, "remove", WORK / name], check=False)


if __name__ == "__main__":
    main()
