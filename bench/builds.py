"""A build of five sample backends in which nothing has changed."""

import shutil

from measure import ROOT, Bench, Command, Row, measure, prepare

BACKENDS = {
    "host": "resources/host",
    "reference": "backends/reference",
    "simd": "backends/simd",
    "delegate": "backends/delegate",
    "quantized_ops": "backends/quantized_ops",
}


def run(bench: Bench) -> list[Row]:
    for sources in ("backends", "resources"):
        shutil.copytree(ROOT / sources, bench.folder / sources)
    tables = (f'[backend.{name}]\nsource = "{source}"\n' for name, source in BACKENDS.items())
    bench.write("xtask.toml", "\n".join(tables))
    for name, source in BACKENDS.items():
        prepare(["cmake", "-G", "Ninja", "-S", source, "-B", f"plain/{name}"], bench.folder)
        prepare(["cmake", "--build", f"plain/{name}"], bench.folder)
    prepare([bench.xtask, "build"], bench.folder)

    each = " && ".join(f"ninja -C plain/{name}" for name in BACKENDS)
    folder, count = bench.folder, len(BACKENDS)
    commands = [
        Command("xtask build", [bench.xtask, "build"], folder, "Fresh", count),
        Command("ninja in each tree", ["sh", "-c", each], folder, "no work to do", count),
    ]
    ours, by_ninja = measure(bench, commands)
    return [Row(by_ninja), Row(ours, against=by_ninja, at_most_ms_more=20)]
