"""500 cases of a built program on one board (dropbear and BusyBox on loopback), each returning a file.

The peer is one `ssh` a case over a connection that is open already, with the program in place.
"""

import subprocess

from measure import ROOT, Bench, BenchError, Command, Row, measure, prepare, system_program

CASES = 500
BOARD = ROOT / ".ci" / "board"
SSH = ["ssh", "-F", "board/ssh_config"]

PROGRAM = r"""#include <stdio.h>
int main(int count, char **words) {
    FILE *file = fopen(words[2], "w");
    for (int line = 0; line < 100; line++) fprintf(file, "result %s\n", words[1]);
    printf("computed %s\n", words[1]);
    return fclose(file);
}
"""
MANIFEST = """backend.b.source = "b"
pool.boards = { slots = ["board"], connect = "ssh -F board/ssh_config %{slot}" }
target.board = { backend = "b", pool = "boards" }
"""
SUITE = f"""[[test]]
name = "t"
targets = ["board"]
params.n = {list(range(CASES))}
run = "%{{exe.main}} %{{param.n}} %{{tmp}}/out"
expect.contains = ["computed %{{param.n}}"]
expect.files.out.contains = ["result %{{param.n}}"]
"""
# It checks neither the log nor the file, which would take it two more processes a case.
LOOP = f"""for n in $(seq {CASES}); do
    {" ".join(SSH)} -S shared board "/tmp/main $n /tmp/out >&2 && cat /tmp/out" >loop/$n.out 2>loop/$n.log &&
        echo PASS
done"""


def compare(bench: Bench) -> list[Row]:
    folder, test = bench.folder, [str(bench.xtask), "test", "-j2"]
    for should_send in (True, False):
        said = prepare(["sh", "-c", '"$@" 2>&1', "sh", *test], folder)
        if ("Sent 1 file(s)" in said) != should_send or said.count("Sent") > should_send:
            raise BenchError(f"the first run alone must send the program:\n{said[-500:]}")
    program = "target/xtask/backends/debug/b/build/main"
    copy = f"{' '.join(SSH)} board 'cat >/tmp/main && chmod +x /tmp/main' <{program}"
    prepare(["sh", "-c", copy], folder)
    (folder / "loop").mkdir()
    master = [*SSH, "-M", "-S", "shared", "board", "echo; cat"]
    pipe = subprocess.PIPE
    with subprocess.Popen(master, cwd=folder, stdin=pipe, stdout=pipe) as shared:
        if shared.stdout is None or not shared.stdout.readline():
            raise BenchError("ssh opened no shared connection")
        commands = [
            Command("a loop of ssh, shared connection", ["sh", "-c", LOOP], folder, "PASS", CASES),
            Command("xtask test, sending no file again", test, folder, "PASS", CASES),
        ]
        loop, ours = measure(bench, commands)
    return [Row(loop), Row(ours, against=loop, at_most=0.5)]


def run(bench: Bench) -> list[Row]:
    system_program("ssh", "openssh-client")
    bench.write("xtask.toml", MANIFEST)
    bench.write("tests/s.test.toml", SUITE)
    bench.write("b/main.c", PROGRAM)
    project = "cmake_minimum_required(VERSION 3.20)\nproject(b C)\nadd_executable(main main.c)\n"
    bench.write("b/CMakeLists.txt", project)
    try:
        prepare([BOARD, "start", bench.folder / "board"])
        return compare(bench)
    finally:
        prepare([BOARD, "remove", bench.folder / "board"])
