"""Advice in messages: options for `open`, spelled for Python and for the command line."""

import shlex
from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._base.text import dimensions


class Advice(NamedTuple):
    when: str
    """How its sentence begins, such as "If each file is one class"."""
    options: dict[str, Any]
    """What to add to the call of `open`."""

    def __str__(self) -> str:
        return " and ".join(option(name, value) for name, value in self.options.items())


def advice(when: str, **options: Any) -> Advice:
    return Advice(when, options)


class Notice(NamedTuple):
    """A message about a guess or about unused data, and the options that would settle it."""

    text: str
    advice: tuple[Advice, ...] = ()

    def __str__(self) -> str:
        sentences = [self.text]
        for when, alternatives in groupby(self.advice, lambda call: call.when):
            sentences.append(f"{when}, pass {' or '.join(map(str, alternatives))}.")
        return " ".join(sentences)


def notice(text: str, *calls: Advice) -> Notice:
    return Notice(text, calls)


class ChoiceError(FormatError):
    """Only the caller can say what the data is."""

    def __init__(self, text: str, *calls: Advice) -> None:
        self.notice = Notice(text, calls)
        super().__init__(str(self.notice))


class MissingLabelError(ChoiceError):
    """A table that describes images elsewhere has a row with an empty or NA label."""


def as_notice(error: Exception) -> Notice:
    return error.notice if isinstance(error, ChoiceError) else Notice(str(error))


def restored(text: str, calls: Iterable[tuple[str, dict[str, Any]]]) -> Notice:
    """A notice that was kept as JSON, which has no tuples."""

    def with_tuples(options: dict[str, Any]) -> dict[str, Any]:
        return {key: tuple(v) if isinstance(v, list) else v for key, v in options.items()}

    return Notice(text, tuple(Advice(when, with_tuples(options)) for when, options in calls))


def option(name: str, value: object) -> str:
    """An option as it is typed in Python and on the command line."""
    flag = f"--{name.replace('_', '-')}"
    if value is True:
        return f"{name}=True ({flag})"
    if value is False:
        arguments = ["none"]
    elif isinstance(value, dict):
        arguments = [f"{split}={address}" for split, address in value.items()]
    elif isinstance(value, tuple):
        arguments = [dimensions(value)]
    else:
        arguments = [str(value)]
    flags = " ".join(f"{flag} {shlex.quote(argument)}" for argument in arguments)
    return f"{name}={value!r} ({flags})"
