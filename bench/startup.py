"""`cargo xtask --help` beside our first release, and beside a bare xtask on the six base crates.
The bare one is not optimised at all, and ours in part. Cold builds are timed once."""

import shutil
from dataclasses import replace

from measure import ROOT, Bench, Command, Row, measure, prepare, time_once

FIRST_RELEASE = "2533122"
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


def unpack_first_release(bench: Bench) -> None:
    archive = bench.folder / "first.tar"
    prepare(["git", "archive", "--output", str(archive), FIRST_RELEASE], ROOT)
    shutil.unpack_archive(archive, bench.folder / "first")


def run(bench: Bench) -> list[Row]:
    bench.write("bare/Cargo.toml", BARE_MANIFEST)
    bench.write("bare/src/main.rs", BARE_MAIN)
    bench.write("bare/.cargo/config.toml", '[alias]\nxtask = "run --quiet --"\n')
    for name in ("xtask", ".cargo"):
        shutil.copytree(ROOT / name, bench.folder / "ours" / name)
    for name in ("Cargo.toml", "Cargo.lock", "README.md"):
        shutil.copy(ROOT / name, bench.folder / "ours")
    unpack_first_release(bench)
    commands = []
    labels = {"bare": "bare xtask", "first": f"release {FIRST_RELEASE}", "ours": "backend-xtask"}
    for name, label in labels.items():
        prepare(["cargo", "fetch"], bench.folder / name)
        commands.append(Command(label, ["cargo", "xtask", "--help"], bench.folder / name, "Usage"))
    timed = [time_once(command, bench.folder / "cold.log") for command in commands]
    bare, first, ours = [replace(figures, label=f"{figures.label}, cold") for figures in timed]
    warm_bare, _, warm = measure(bench, commands)
    return [
        Row(first),
        Row(ours, against=first, at_most=0.6),
        Row(bare),
        Row(ours, against=bare),
        Row(warm_bare),
        Row(warm, against=warm_bare),
    ]
