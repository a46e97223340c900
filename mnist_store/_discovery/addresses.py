"""Addresses as callers give them in `images=` and `labels=`: whole, or only a file or an array."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from mnist_store._formats.base import File


def given(option: Any) -> Iterator[tuple[str | None, str | int]]:
    """The addresses in an option, each with its split if it has one."""
    if isinstance(option, Mapping):
        yield from option.items()
    elif option is not None and option is not False:
        yield None, option


def given_for(option: Any, split: str) -> str | int | None:
    return next((address for name, address in given(option) if name in (None, split)), None)


def array_in(file: File, address: str | int) -> str | None:
    """What an address names within a file: an array, "" for the file itself, or else nothing."""
    text = str(address).replace(os.sep, "/")
    spellings = (str(file).replace(os.sep, "/"), file.address, file.entry.name, *file.aliases)
    for spelling in spellings:
        if spelling and (text == spelling or text.startswith(f"{spelling}:")):
            return text[len(spelling) + 1 :]
    return None


def names_file(option: Any, file: File) -> bool:
    return any(array_in(file, address) is not None for _, address in given(option))


def option_for(file: File, option: Any, files: list[File]) -> Any:
    """A format that applies an option itself sees only what is meant for its file."""
    for split, address in given(option):
        if (array := array_in(file, address)) is not None:
            return array or None
        is_bare = all(array_in(other, address) is None for other in files)
        if is_bare and split in (None, file.name.split or "train"):
            return address
    return False if option is False else None
