"""Ends fixtures at other moments than pytest's own loop would."""

from __future__ import annotations

import contextlib
import os
import traceback
from collections.abc import Iterator
from typing import Any

import pytest


def tear_down(session: pytest.Session, keep: Any) -> str:
    """Ends the fixtures that the node `keep` is outside of. Returns what went wrong, if anything."""
    try:
        session._setupstate.teardown_exact(keep)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # noqa: BLE001 - pytest.fail() raises no Exception
        traceback.print_exc()
        return repr(error)
    return ""


@contextlib.contextmanager
def keeping_session_fixtures(session: pytest.Session) -> Iterator[None]:
    """For a process's last test. A repeat may follow, and their teardown belongs to no one case."""
    state: Any = session._setupstate
    teardown_exact, pid = state.teardown_exact, os.getpid()

    def keep_session(nextitem: pytest.Item | None) -> None:
        # A child that a plugin has forked gets no later chance.
        teardown_exact(session if nextitem is None and os.getpid() == pid else nextitem)

    state.teardown_exact = keep_session
    try:
        yield
    finally:
        del state.teardown_exact
