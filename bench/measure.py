"""What every topic shares: its folder, the peers' programs, timing and the table."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "target" / "bench"
VENV = WORK / "venv"
FEW_ROUNDS = 3


class BenchError(Exception):
    """A figure would mean nothing: a program is missing, failed or did not do the work."""


@dataclass(frozen=True)
class Bench:
    """What a topic is handed. `folder` is its own, and starts empty."""

    xtask: Path
    folder: Path
    repetitions: int

    def with_few_rounds(self) -> "Bench":
        """For a topic whose rounds take minutes."""
        return replace(self, repetitions=min(self.repetitions, FEW_ROUNDS))

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def log_of(self, index: int) -> Path:
        """The latest output of the command at this place in a call of `measure`."""
        return self.folder / f"output-{index}.log"


@dataclass(frozen=True)
class Command:
    """Something to time. Exactly `lines` lines of its output must have the text `proof`."""

    label: str
    words: Sequence[str | Path]
    cwd: Path
    proof: str
    lines: int = 1
    exit_code: int = 0


@dataclass(frozen=True)
class Figures:
    label: str
    wall: float
    # Unknown for one step of a process that goes on running.
    cpu: float = 0
    peak_mb: float = 0


@dataclass(frozen=True)
class Row:
    """A line of the table. Its ratio is its own time over that of `against`."""

    figures: Figures
    against: Figures | None = None
    at_most: float | None = None
    at_least: float | None = None
    at_most_ms_more: float | None = None
    under_mb: float | None = None

    def targets(self) -> list[tuple[str, bool]]:
        """Each target in words, and whether it is met."""
        targets = []
        if self.against is not None:
            ratio = self.figures.wall / self.against.wall
            if self.at_most is not None:
                targets.append((f"≤ {self.at_most:g}×", ratio <= self.at_most))
            if self.at_least is not None:
                targets.append((f"≥ {self.at_least:g}×", ratio >= self.at_least))
            if self.at_most_ms_more is not None:
                more_ms = (self.figures.wall - self.against.wall) * 1000
                targets.append(
                    (f"≤ {self.at_most_ms_more:g} ms more", more_ms <= self.at_most_ms_more)
                )
        if self.under_mb is not None:
            targets.append((f"< {self.under_mb:g} MB", self.figures.peak_mb < self.under_mb))
        return targets


@dataclass(frozen=True)
class Count:
    """A line of the table of a topic that counts, and does not time."""

    label: str
    count: int
    at_most: int | None = None
    at_least: int | None = None

    def targets(self) -> list[tuple[str, bool]]:
        targets = []
        if self.at_most is not None:
            targets.append((f"≤ {self.at_most}", self.count <= self.at_most))
        if self.at_least is not None:
            targets.append((f"≥ {self.at_least}", self.count >= self.at_least))
        return targets


def environment() -> dict[str, str]:
    """The caller's, less whatever would change what xtask or a peer does."""
    settings = ("XTASK_", "CMAKE", "CTEST_", "PYTEST_", "LIT_", "FILECHECK_", "TOSA_", "PYTHON")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
    # The cmake wheel's `bin` holds Python wrappers, whose start would count against CMake.
    native = VENV.glob("lib/python*/site-packages/cmake/data/bin")
    path = os.pathsep.join([*map(str, native), str(VENV / "bin"), os.environ["PATH"]])
    return kept | {"PATH": path, "NO_COLOR": "1"}


def prepare(words: Sequence[str | Path], cwd: Path = ROOT) -> str:
    """Runs a step that is not timed, and returns its stdout."""
    done = subprocess.run(
        words, cwd=cwd, env=environment(), capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise BenchError(f"{' '.join(map(str, words))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def install_peers() -> None:
    """Puts the programs of bench/requirements.txt on the PATH of every command."""
    wanted, installed = ROOT / "bench" / "requirements.txt", VENV / "requirements.txt"
    if installed.exists() and installed.read_text() == wanted.read_text():
        return
    print(f"installing the peers into {VENV}", file=sys.stderr)
    prepare([sys.executable, "-m", "venv", "--clear", VENV])
    prepare([VENV / "bin" / "pip", "install", "--quiet", "-r", wanted])
    shutil.copy(wanted, installed)


def system_program(name: str, package: str | None) -> Path:
    found = shutil.which(name)
    if found is None:
        advice = f"; Debian has it in {package}" if package else ""
        raise BenchError(f"{name} is not on PATH{advice}")
    return Path(found)


def start(
    command: Command, log: Path, *, in_own_session: bool = False
) -> tuple[subprocess.Popen[bytes], float]:
    """The process, and the time at which it began."""
    variables = environment()
    with log.open("wb") as output:
        began = time.perf_counter()
        process = subprocess.Popen(
            command.words,
            cwd=command.cwd,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=in_own_session,
        )
    return process, began


def time_once(command: Command, log: Path) -> Figures:
    process, began = start(command, log)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    return collect(command, log, process, time.perf_counter() - began)


def collect(command: Command, log: Path, process: subprocess.Popen[bytes], wall: float) -> Figures:
    """The figures of a process that has exited, once it is proven to have done the work."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != command.exit_code:
        raise BenchError(f"{command.label} exited with {process.returncode}: see {log}")
    # Line by line, since a child's peak memory starts from that of this process.
    with log.open(errors="replace") as output_lines:
        proven = sum(command.proof in line for line in output_lines)
    if proven != command.lines:
        raise BenchError(
            f"{command.label}: {proven} lines have {command.proof!r}, not {command.lines}: see {log}"
        )
    peak_mb = usage.ru_maxrss * 1024 / 1e6
    return Figures(command.label, wall, usage.ru_utime + usage.ru_stime, peak_mb)


def measure(bench: Bench, commands: Sequence[Command], *, warms_up: bool = True) -> list[Figures]:
    """Commands take turns, so noise reaches all alike."""
    rounds = []
    for number in range(0 if warms_up else 1, 1 + bench.repetitions):
        print(f"  round {number}" if number else "  warming up", file=sys.stderr)
        logs = (bench.log_of(index) for index in range(len(commands)))
        figures = list(map(time_once, commands, logs))
        if number > 0:
            rounds.append(figures)
    return [summary(runs) for runs in zip(*rounds, strict=True)]


def summary(runs: Sequence[Figures]) -> Figures:
    """Median times and the highest peak."""
    return Figures(
        runs[0].label,
        statistics.median(run.wall for run in runs),
        statistics.median(run.cpu for run in runs),
        max(run.peak_mb for run in runs),
    )


def verdicts(row: Row | Count) -> str:
    return "; ".join(f"{text}: {'met' if met else '**missed**'}" for text, met in row.targets())


def table(rows: Sequence[Row | Count]) -> str:
    counts = [row for row in rows if isinstance(row, Count)]
    if counts:
        lines = [f"| {row.label} | {row.count} | {verdicts(row)} |" for row in counts]
        return "\n".join(["| Outcome | Count | Target |", "|---|--:|---|", *lines])
    return table_of_times([row for row in rows if isinstance(row, Row)])


def table_of_times(rows: Sequence[Row]) -> str:
    lines = [
        "| Command | Wall | CPU | Peak memory | Against | Wall ratio | CPU ratio | Target |",
        "|---|--:|--:|--:|---|--:|--:|---|",
    ]
    for row in rows:
        own, base = row.figures, row.against
        cells = [own.label, f"{own.wall:.3f} s"]
        cells += [f"{own.cpu:.3f} s", f"{own.peak_mb:.0f} MB"] if own.cpu else ["", ""]
        if base is None:
            cells += ["", "", ""]
        else:
            cpu_ratio = f"{own.cpu / base.cpu:.2f}×" if own.cpu and base.cpu else ""
            cells += [base.label, f"{own.wall / base.wall:.2f}×", cpu_ratio]
        lines.append(f"| {' | '.join(cells)} | {verdicts(row)} |")
    return "\n".join(lines)
