"""`cargo xtask --help` beside a bare xtask on the six base crates. Cold builds are timed once."""

import shutil
from dataclasses import replace

from measure import ROOT, Bench, Command, Row, measure, prepare, time_once

BARE_MANIFEST = """\
[package]
name = "xtask"
edition = "2024"

[dependencies]
clap = { version = "4", features = ["derive"] }
cmake = "0.1"
glob = "0.3"
serde_json = "1"
walkdir = "2"
xshell = "0.2.7"

[workspace]
"""
BARE_MAIN = """\
#[derive(clap::Parser)]
struct Cli {}

fn main() {
    <Cli as clap::Parser>::parse();
}
"""


def run(bench: Bench) -> list[Row]:
    bench.write("bare/Cargo.toml", BARE_MANIFEST)
    bench.write("bare/src/main.rs", BARE_MAIN)
    bench.write("bare/.cargo/config.toml", '[alias]\nxtask = "run --quiet --"\n')
    shutil.copytree(ROOT / "xtask", bench.folder / "ours" / "xtask")
    for name in ("Cargo.toml", "Cargo.lock", "README.md"):
        shutil.copy(ROOT / name, bench.folder / "ours")
    commands = []
    for name, label in [("bare", "bare xtask"), ("ours", "backend-xtask")]:
        prepare(["cargo", "fetch"], bench.folder / name)
        commands.append(Command(label, ["cargo", "xtask", "--help"], bench.folder / name, "Usage"))
    cold = [time_once(command, bench.folder / "cold.log") for command in commands]
    cold = [replace(figures, label=f"{figures.label}, cold") for figures in cold]
    warm = measure(bench, commands)
    return [
        Row(cold[0]),
        Row(cold[1], against=cold[0]),
        Row(warm[0]),
        Row(warm[1], against=warm[0]),
    ]
