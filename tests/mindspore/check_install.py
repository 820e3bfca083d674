"""Checks a located MindSpore SDK, or a plugin inside its package, without importing it."""

import argparse
import importlib.util
import os
import sys
from pathlib import Path


def require(condition: bool, message: str) -> None:
    if not condition:
        sys.exit(message)


def package_folder() -> Path:
    spec = importlib.util.find_spec("mindspore")
    if spec is None or spec.origin is None:
        sys.exit(f"{sys.executable} has no mindspore package")
    return Path(spec.origin).parent


def check_sdk(root: Path) -> None:
    expected = Path(os.environ.get("MINDSPORE_ROOT") or package_folder())
    require(root.samefile(expected), f"the SDK is {root}, not {expected}")
    for name in ("include/mindspore/include/custom_backend_api.h", "lib/libmindspore_core.so"):
        require((root / name).is_file(), f"{root} has no {name}")
    print(f"SDK is complete: {root}")


def check_plugin(plugin: Path) -> None:
    extension = {"darwin": ".dylib", "win32": ".dll"}.get(sys.platform, ".so")
    folder = package_folder() / "lib"
    require(plugin.is_file(), f"{plugin} is not a file")
    require(os.access(plugin, os.R_OK), f"{plugin} is not readable")
    require(plugin.suffix == extension, f"{plugin} does not end in {extension}")
    require(plugin.parent.samefile(folder), f"{plugin} is not in {folder}")
    print(f"plugin is usable: {plugin.name}")


def main() -> None:
    checks = {"sdk": check_sdk, "plugin": check_plugin}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=checks)
    parser.add_argument("path", type=Path)
    args = parser.parse_args()
    checks[args.what](args.path)


if __name__ == "__main__":
    main()
