"""Notes which variables of the environment an import depends on."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import ItemsView, Iterator
from typing import Any

# Of the variables that differ between the forks of one import.
OWN_PREFIXES = ("XTASK_", "PYTEST_XDIST_")


class Name(str):
    """A variable's name in a loop over the environment. It remembers what `startswith` has said."""

    answers: list[bool]

    def startswith(self, *args: Any) -> bool:
        answer = super().startswith(*args)
        self.answers.append(answer)
        return answer


class Value(str):
    """Unlike a plain string, it can be referred to weakly."""


@contextlib.contextmanager
def noting_variables(names: set[str]) -> Iterator[None]:
    """Adds those that Python code asks for to `names`. A copy asks for each that is set.

    tqdm, and so torch, loops over `os.environ.items()` for the names with its own prefix. A variable
    that such a loop has turned down, and whose value nobody has kept, does not count.
    """
    environ: Any = type(os.environ)
    get = environ.__getitem__
    offered: list[tuple[Name, weakref.ref[Value]]] = []

    def noting_get(self: Any, name: Any) -> Any:
        names.add(os.fsdecode(name))
        return get(self, name)

    class NotingItems(ItemsView):  # type: ignore[type-arg]  # Python 3.8 cannot subscript it
        def __iter__(self) -> Iterator[tuple[Any, Any]]:
            mapping = self._mapping  # type: ignore[attr-defined]
            for key in mapping:
                if isinstance(key, str) and key.startswith(OWN_PREFIXES):
                    name, value = Name(key), Value(get(mapping, key))
                    name.answers = []
                    offered.append((name, weakref.ref(value)))
                    yield name, value
                else:
                    yield key, mapping[key]

    environ.__getitem__, environ.items = noting_get, lambda self: NotingItems(self)
    try:
        yield
    finally:
        environ.__getitem__ = get
        del environ.items
    for name, value in offered:
        is_turned_down = name.answers and not any(name.answers)
        if not is_turned_down or value() is not None:
            names.add(str(name))
