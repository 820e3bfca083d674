"""Follows the tutorial and the guides as a reader would."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# A block of commands, and the excerpt of its output if one comes straight after it.
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", ["tutorial.md", "known-results.md"])
def test_guide(tmp_path, page):
    binary = Path(os.environ.get("XTASK", ROOT / "target/debug/xtask")).absolute()
    assert binary.is_file() and binary.name == "xtask", "set XTASK to a built program named xtask"
    env = {name: value for name, value in os.environ.items() if not name.startswith("XTASK_")}
    env.pop("CARGO_TARGET_DIR", None)
    env.update(PATH=f"{binary.parent}{os.pathsep}{env['PATH']}", NO_COLOR="1")
    steps = STEP.findall((ROOT / "docs" / page).read_text())
    assert steps

    for commands, excerpt in steps:
        result = subprocess.run(
            ["sh", "-ec", commands],
            cwd=tmp_path,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )
        assert result.returncode == 0, f"{commands}\n{result.stdout}"
        for line in excerpt.splitlines():
            assert line.strip() in result.stdout, f"{commands}\n{result.stdout}"
