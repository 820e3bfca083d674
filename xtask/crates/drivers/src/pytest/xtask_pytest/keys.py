"""The keys of the `[[test]]` that matter inside pytest."""

from typing import NamedTuple


class Keys(NamedTuple):
    isolation: str = "session"
    # Whether it is "test".
    spread: bool = False
    serial: bool = False
    coverage: bool = False
