"""The script that xtask starts. It prepares the interpreter, and then imports pytest."""

import os
import sys

# Python does this for a script, except under PYTHONSAFEPATH.
sys.path.insert(0, os.path.dirname(__file__))
from xtask_pytest import bytecode, import_path, inputs

del sys.path[0]

OLDEST_PYTEST = 7


def require_pytest() -> None:
    try:
        import pytest
    except ImportError:
        sys.exit(f"{sys.executable} has no pytest: install it there, or set the test's `python`")
    if int(pytest.__version__.split(".")[0]) < OLDEST_PYTEST:
        sys.exit(f"{sys.executable} has pytest {pytest.__version__}; xtask needs {OLDEST_PYTEST}")


def start() -> int:
    if "XTASK_PYTEST_LISTING" in os.environ:
        inputs.watch()
    folder, mirror = (os.environ.pop(f"XTASK_PYTEST_{name}", "") for name in ("BYTECODE", "MIRROR"))
    cache = bytecode.Cache(folder, mirror)
    if folder:
        cache.serve_imports()
    import_path.replace_script_folder()
    require_pytest()
    if folder:
        cache.serve_pytest()
    from xtask_pytest.main import main

    import_path.offer_working_folder()
    return int(main())


if __name__ == "__main__":
    sys.exit(start())
else:
    # A process that `multiprocessing` spawns imports this script too.
    import_path.offer_working_folder()
