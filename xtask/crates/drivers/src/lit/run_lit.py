"""The script that xtask starts. It runs lit's own `main`, and takes over where tests would start."""

import os
import sys

OLDEST_LIT = 15


def require_lit() -> None:
    try:
        import lit.main
    except ImportError:
        sys.exit(
            f"error: {sys.executable} has no lit: install it there, or set the test's `python`"
        )
    if lit.__versioninfo__[0] < OLDEST_LIT:
        sys.exit(f"error: {sys.executable} has lit {lit.__version__}; xtask needs {OLDEST_LIT}")


if __name__ == "__main__":
    require_lit()
    # Python does this for a script, except under PYTHONSAFEPATH.
    sys.path.insert(0, os.path.dirname(__file__))
    from xtask_lit.main import main

    del sys.path[0]
    main()
