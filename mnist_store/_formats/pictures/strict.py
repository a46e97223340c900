"""Making Pillow refuse damaged pictures, whatever the program has told it to do with its own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Switch:
    """Stands in for `LOAD_TRUNCATED_IMAGES`: off in our threads, and still on in all others."""

    def __init__(self) -> None:
        self.threads: set[int] = set()

    def __bool__(self) -> bool:
        return threading.get_ident() not in self.threads


_switch: Any = _Switch()
_lock = threading.Lock()


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Many libraries set Pillow's global switch, which fills a cut picture up with grey."""
    from PIL import ImageFile

    if not ImageFile.LOAD_TRUNCATED_IMAGES:
        yield
        return
    with _lock:
        _switch.threads.add(threading.get_ident())
        ImageFile.LOAD_TRUNCATED_IMAGES = _switch
    try:
        yield
    finally:
        with _lock:
            _switch.threads.remove(threading.get_ident())
            if not _switch.threads and ImageFile.LOAD_TRUNCATED_IMAGES is _switch:
                ImageFile.LOAD_TRUNCATED_IMAGES = True
