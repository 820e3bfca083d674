"""Reads the JUnit report with a library that is made for the format."""

import os
import subprocess
from pathlib import Path

from junitparser import Error, Failure, JUnitXml, Skipped

ROOT = Path(__file__).resolve().parents[2]
SUITE = r"""
[[test]]
name = "fine"
run = "echo all good"

[[test]]
name = 'odd <&"]]>'
script = '''printf '\e[31mred\e[0m ]]> \1 \377 end\n'; false'''

[[test]]
name = "absent"
run = "surely-absent"

[[test]]
name = "left_out"
run = "true"
skip_if = "true"
"""


def test_every_outcome_is_understood(tmp_path):
    binary = Path(os.environ.get("XTASK", ROOT / "target/debug/xtask")).absolute()
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/s.test.toml").write_text(SUITE)
    (tmp_path / "xtask.toml").touch()
    env = {"PATH": os.environ["PATH"]}
    run = subprocess.run([binary, "test", "--junit=junit.xml"], cwd=tmp_path, env=env, check=False)
    assert run.returncode == 1

    [suite] = JUnitXml.fromfile(str(tmp_path / "junit.xml"))
    written = (suite.tests, suite.failures, suite.errors, suite.skipped)
    suite.update_statistics()
    assert written == (suite.tests, suite.failures, suite.errors, suite.skipped) == (4, 1, 1, 1)
    outcomes = {case.name: [type(result) for result in case.result] for case in suite}
    assert outcomes == {
        "fine": [],
        'odd <&"]]>': [Failure],
        "absent": [Error],
        "left_out": [Skipped],
    }
    assert [case.system_out for case in suite][:2] == ["all good\n", "red ]]> \ufffd \ufffd end\n"]
