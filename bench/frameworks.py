"""Python environments with the real frameworks. Each is installed once, and kept."""

import sys
from pathlib import Path

from measure import WORK, prepare, system_program

PYTEST = ["pytest==9.2.0", "pytest-xdist==3.9.0"]


def install(prefix: Path, create: list[str | Path], packages: list[str]) -> Path:
    """Returns the environment's interpreter."""
    stamp, python = prefix / "installed.txt", prefix / "bin" / "python"
    if not stamp.exists() or stamp.read_text().split() != packages:
        print(f"  installing {packages[0]} into {prefix}", file=sys.stderr)
        prepare(create)
        prepare([python, "-m", "pip", "install", "--quiet", *packages])
        stamp.write_text("\n".join(packages))
    return python


def executorch() -> Path:
    # PyPI's torch brings CUDA; conda-forge has a CPU build.
    prefix = WORK / "executorch-env"
    micromamba = system_program("micromamba", None)
    create: list[str | Path] = [micromamba, "create", "--yes", "--prefix", prefix]
    create += ["--override-channels", "--channel", "conda-forge"]
    create += ["python=3.11", "pytorch=2.13.0=cpu_generic*"]
    return install(prefix, create, ["executorch[ethos-u]==1.5.1", *PYTEST])


def onnx() -> Path:
    prefix = WORK / "onnx-env"
    create: list[str | Path] = [sys.executable, "-m", "venv", prefix]
    return install(prefix, create, ["onnx==1.24.0", "onnxruntime==1.32.0", *PYTEST])


def arm_tests(python: Path) -> Path:
    """The Arm backend's own tests, which are in ExecuTorch's wheel."""
    packages = python.parent.parent / "lib" / "python3.11" / "site-packages"
    return packages.resolve() / "executorch" / "backends" / "arm" / "test"


def with_programs_of(python: Path) -> list[str | Path]:
    """Words that put an environment's programs on the PATH of the command that follows."""
    return ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', python.parent]
