"""Two float32 tensors of 400 MB that are close but nowhere equal."""

from measure import VENV, Bench, Command, Row, measure, prepare

WRITE = """
import numpy as np
reference = np.random.default_rng(0).standard_normal(100_000_000, dtype=np.float32)
np.save("reference.npy", reference)
np.save("actual.npy", np.nextafter(reference, np.float32(9)))
"""
COMPARE = """
import numpy as np
np.testing.assert_allclose(np.load("actual.npy"), np.load("reference.npy"), rtol=1e-5, atol=1e-8)
print("Close")
"""


def run(bench: Bench) -> list[Row]:
    python, folder = VENV / "bin" / "python", bench.folder
    prepare([python, "-c", WRITE], folder)
    flags = ["actual.npy", "reference.npy", "--rtol=1e-5", "--atol=1e-8"]
    commands = [
        Command("xtask compare", [bench.xtask, "compare", *flags], folder, "Close"),
        Command("assert_allclose", [python, "-c", COMPARE], folder, "Close"),
    ]
    ours, by_numpy = measure(bench, commands)
    for tensor in folder.glob("*.npy"):
        tensor.unlink()
    return [Row(ours, under_mb=64), Row(by_numpy, against=ours, at_least=5)]
