"""Follows the guides that run on this repository's samples, as a reader would."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SESSION = re.compile(r"^```console\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Times differ from run to run, and a measure's last digits from one CPU to another.
# A number within a name, such as a layer's, still counts.
FIGURE = re.compile(r"(?<![\w.]) *\d+(\.\d+)?(e-?\d+)?")
NEEDS_AVX2 = pytest.mark.skipif(
    "avx2" not in Path("/proc/cpuinfo").read_text().split(), reason="needs a CPU with AVX2"
)


def without_figures(text):
    return [" ".join(FIGURE.sub(" #", line).split()) for line in text.splitlines()]


@pytest.mark.parametrize("page", ["tensors.md", pytest.param("metrics.md", marks=NEEDS_AVX2)])
def test_guide(page):
    binary = Path(os.environ.get("XTASK", ROOT / "target/debug/xtask")).absolute()
    env = {name: value for name, value in os.environ.items() if not name.startswith("XTASK_")}
    sessions = "".join(SESSION.findall((ROOT / "docs" / page).read_text()))
    steps = re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]
    assert steps

    for step in steps:
        command, _, excerpt = step.partition("\n")
        result = subprocess.run(
            ["sh", "-ec", command.replace("cargo xtask", '"$0"'), binary],
            cwd=ROOT,
            env=env | {"NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
            check=False,
        )
        assert result.returncode == int(" FAIL " in excerpt), f"{command}\n{result.stdout}"
        printed = iter(without_figures(result.stdout))
        for line in without_figures(excerpt):
            assert line in printed, f"{command}: no `{line}` in its place in\n{result.stdout}"
