"""Follows the guide in docs/devices.md on two real boards."""

import os
import re
import shutil
import subprocess

import pytest
from test_guides import ROOT, SESSION, pattern_of, run

BOARD = ROOT / ".ci/board"
# A file of the guide has its name in its first line.
FILE = re.compile(r"^```toml\n# (\S+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.20)
project(demo C)
add_executable(demo demo.c)
"""
DEMO = r"""
#include <stdio.h>
int main(int count, char **words) {
    return count != 3 || fprintf(fopen(words[2], "w"), "%s ok\n", words[1]) < 0;
}
"""

pytestmark = pytest.mark.skipif(not shutil.which("dropbearkey"), reason="needs dropbear")


@pytest.fixture
def boards(tmp_path, monkeypatch):
    """Has `ssh pi-1` and `ssh pi-2` reach a board each."""
    folder = tmp_path / "boards"
    folder.mkdir()
    ssh = folder / "ssh"
    ssh.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F "{folder}/$1/ssh_config" "$@"\n')
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    try:
        for name in "pi-1", "pi-2":
            subprocess.run([BOARD, "start", folder / name], check=True)
        yield folder
    finally:
        for name in "pi-1", "pi-2":
            subprocess.run([BOARD, "remove", folder / name], check=True)


def follow(session, project):
    command, *excerpt = session.removeprefix("$ ").splitlines()
    # The guide's two cases at a time, whatever this machine has.
    result = run(f"{command} -j2", project)
    assert result.returncode == 0, result.stdout
    for line in excerpt:
        # Sizes and times differ, and one board may be quick enough to take both cases.
        line = re.sub(r"\d+ KiB, to pi-\d|\d\.\d+s(?!\])", "…", line)
        assert re.search(pattern_of(line), result.stdout), f"{line}\n{result.stdout}"


def test_run_on_boards(boards, tmp_path):
    page = (ROOT / "docs/devices.md").read_text()
    project = tmp_path / "demo"
    (project / "tests").mkdir(parents=True)
    for name, text in [*FILE.findall(page), ("CMakeLists.txt", CMAKE_LISTS), ("demo.c", DEMO)]:
        (project / name).write_text(text)
    with_both, with_one = SESSION.findall(page)

    follow(with_both, project)
    subprocess.run([BOARD, "cut", boards / "pi-1"], check=True)
    follow(with_one, project)
