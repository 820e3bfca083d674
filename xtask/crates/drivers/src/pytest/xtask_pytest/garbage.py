"""Has Python look for garbage less often while it imports and collects.

Nearly all that is made then stays, and the collector would go through it again and again.
"""

import gc

USUAL = gc.get_threshold()
SELDOM = (100_000, *USUAL[1:])


def collect_seldom() -> None:
    gc.set_threshold(*SELDOM)


class CollectAsUsual:
    def pytest_collection_finish(self) -> None:
        if gc.get_threshold() == SELDOM:  # an import may have made a choice of its own
            gc.set_threshold(*USUAL)
