"""Two safetensors files of 400 MB, each with 50 bfloat16 layers, with every measure taken."""

from measure import VENV, Bench, Command, Row, measure, prepare

WRITE = """
import numpy as np
from ml_dtypes import bfloat16
from safetensors.numpy import save_file
chance = np.random.default_rng(0)
reference, actual = {}, {}
for layer in range(50):
    values = chance.standard_normal((2000, 2000), dtype=np.float32)
    noise = 1 + 0.004 * chance.standard_normal(values.shape, dtype=np.float32)
    reference[f"layer{layer}"] = values.astype(bfloat16)
    actual[f"layer{layer}"] = (values * noise).astype(bfloat16)
save_file(reference, "reference.safetensors")
save_file(actual, "actual.safetensors")
"""
COMPARE = """
import ml_dtypes
import numpy as np
from safetensors import safe_open
with safe_open("actual.safetensors", "np") as ours, safe_open("reference.safetensors", "np") as theirs:
    for name in theirs.keys():
        actual = ours.get_tensor(name).astype(np.float64).ravel()
        reference = theirs.get_tensor(name).astype(np.float64).ravel()
        error, size = np.abs(actual - reference), np.abs(reference)
        max_abs, max_rel = error.max(), np.max(error / size, where=size > 0, initial=0)
        signal = reference @ reference
        cosine = actual @ reference / np.sqrt(signal * (actual @ actual))
        snr_db = 10 * np.log10(signal / (error @ error))
        mismatch = np.count_nonzero(error > 0.02 * size) / error.size
        assert cosine >= 0.999 and snr_db >= 30 and mismatch <= 0.001
print("Close")
"""


def run(bench: Bench) -> list[Row]:
    python, folder = VENV / "bin" / "python", bench.folder
    prepare([python, "-c", WRITE], folder)
    files = ["actual.safetensors", "reference.safetensors"]
    bounds = ["--min-cosine=0.999", "--min-snr-db=30", "--rtol=0.02", "--max-mismatch=0.001"]
    commands = [
        Command("NumPy", [python, "-c", COMPARE], folder, "Close"),
        Command("xtask compare", [bench.xtask, "compare", *files, *bounds], folder, "Close 50 "),
    ]
    by_numpy, ours = measure(bench, commands)
    for name in files:
        (folder / name).unlink()
    return [Row(by_numpy), Row(ours, against=by_numpy, at_most=0.2, under_mb=64)]
