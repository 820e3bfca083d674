"""The script that xtask starts. It prepares the interpreter, and then imports pytest."""

import os
import sys

# Python does this for a script, except under PYTHONSAFEPATH.
sys.path.insert(0, os.path.dirname(__file__))
from xtask_pytest import bytecode, garbage, import_path, inputs

del sys.path[0]

OLDEST_PYTEST = 7


def require_pytest() -> None:
    try:
        import pytest
    except ImportError:
        sys.exit(f"{sys.executable} has no pytest: install it there, or set the test's `python`")
    if int(pytest.__version__.split(".")[0]) < OLDEST_PYTEST:
        sys.exit(f"{sys.executable} has pytest {pytest.__version__}; xtask needs {OLDEST_PYTEST}")


def take_cache_variables() -> "tuple[str, str]":
    return os.environ.pop("XTASK_PYTEST_BYTECODE", ""), os.environ.pop("XTASK_PYTEST_MIRROR", "")


def preload(cache: bytecode.Cache, modules: str, lifeline: str, log: str) -> None:
    """Never returns."""
    from xtask_pytest.forker import Forker
    from xtask_pytest.preload import Import

    forker = Forker(lifeline)
    imported = Import(modules.split(","), cache.folder)

    def run() -> int:
        cache.restart(take_cache_variables()[1] or cache.mirror)
        if "XTASK_PYTEST_LISTING" in os.environ:
            inputs.resume()
        from xtask_pytest.first_import import FirstImport
        from xtask_pytest.main import main

        return int(main(imported.warnings, [FirstImport(imported)]))

    forker.serve(imported, log, run)


def start() -> int:
    garbage.collect_seldom()
    preloads = sys.argv[1:2] == ["--xtask-preload"]
    if preloads or "XTASK_PYTEST_LISTING" in os.environ:
        inputs.watch()
    cache = bytecode.Cache(*take_cache_variables())
    if cache.folder:
        cache.serve_imports()
    import_path.replace_script_folder()
    require_pytest()
    if cache.folder:
        cache.serve_pytest()
    if preloads:
        import_path.offer_working_folder()
        preload(cache, *sys.argv[2:])
    from xtask_pytest.main import main

    import_path.offer_working_folder()
    return int(main([], []))


if __name__ == "__main__":
    sys.exit(start())
else:
    # A process that `multiprocessing` spawns imports this script too.
    import_path.offer_working_folder()
