"""Values that many threads want, made once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

Value = TypeVar("Value")
#: Keys can come from queries, so there is a limit to how many are kept.
MAX_KEPT = 256
_UNMADE = object()


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Any = _UNMADE


class Memo:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()

    def __call__(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Others who ask meanwhile wait for the first. A failure is not kept."""
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
            if len(self._slots) > MAX_KEPT:
                self._slots.popitem(last=False)
        with slot.lock:
            if slot.value is _UNMADE:
                slot.value = make()
            return cast(Value, slot.value)
