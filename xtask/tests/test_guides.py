"""Follows the manual's guides as a reader would."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Each page that starts in an empty folder, and the heading at which its guide gives way to the reference.
GUIDES = {
    "tutorial.md": "## Editors and CI",
    "cmake-projects.md": "## Next",
    "coverage.md": "## In CI",
    "debugging.md": "## Where",
    "firmware.md": "## The launcher",
    "known-results.md": "## The files",
    "many-results.md": "## Formats",
    "python-packages.md": "## Keys",
    "releasing.md": "## What `dist` does",
}
# A block of commands, and the excerpt of its output if one comes straight after it.
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)
TIME = re.compile(r"\[ *[0-9.]+s\]")
SESSION = re.compile(r"^```console\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Times differ from run to run, and a measure's last digits from one CPU to another.
# A number within a name, such as a layer's, still counts.
FIGURE = re.compile(r"(?<![\w.]) *\d+(\.\d+)?(e-?\d+)?")
NEEDS_AVX2 = pytest.mark.skipif(
    "avx2" not in Path("/proc/cpuinfo").read_text().split(), reason="needs a CPU with AVX2"
)


def pattern_of(line):
    """Times differ from run to run, and `…` stands for any text."""
    return ".*".join(map(re.escape, TIME.sub("…", line.strip()).split("…")))


def without_figures(text):
    return [" ".join(FIGURE.sub(" #", line).split()) for line in text.splitlines()]


def run(commands, folder):
    binary = Path(os.environ.get("XTASK", ROOT / "target/debug/xtask")).absolute()
    assert binary.is_file() and binary.name == "xtask", "set XTASK to a built program named xtask"
    env = {name: value for name, value in os.environ.items() if not name.startswith("XTASK_")}
    env.pop("CARGO_TARGET_DIR", None)
    env.update(PATH=f"{binary.parent}{os.pathsep}{env['PATH']}", NO_COLOR="1")
    return subprocess.run(
        ["sh", "-ec", commands],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        check=False,
    )


@pytest.mark.parametrize("page", GUIDES)
def test_guide(page, tmp_path):
    guide, heading, _ = (ROOT / "docs" / page).read_text().partition(f"\n{GUIDES[page]}\n")
    steps = STEP.findall(guide)
    assert heading and steps

    for commands, excerpt in steps:
        result = run(commands, tmp_path)
        assert result.returncode == 0, f"{commands}\n{result.stdout}"
        for line in excerpt.splitlines():
            assert re.search(pattern_of(line), result.stdout), f"{line}\n{result.stdout}"


@pytest.mark.parametrize("page", ["tensors.md", pytest.param("metrics.md", marks=NEEDS_AVX2)])
def test_guide_on_the_samples(page):
    sessions = "".join(SESSION.findall((ROOT / "docs" / page).read_text()))
    steps = re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]
    assert steps

    for step in steps:
        command, _, excerpt = step.partition("\n")
        result = run(command.replace("cargo xtask", "xtask"), ROOT)
        assert result.returncode == int(" FAIL " in excerpt), f"{command}\n{result.stdout}"
        printed = iter(without_figures(result.stdout))
        for line in without_figures(excerpt):
            assert line in printed, f"{command}: no `{line}` in its place in\n{result.stdout}"
