"""What became of each file and array of a source."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from mnist_store._base.errors import warn

_MOST_NAMED = 40


class Use(NamedTuple):
    file: str
    key: str
    """The array, if the file has several."""
    format: str
    split: str
    column: str


class Passed(NamedTuple):
    where: str
    reason: str
    """Sentences that also say what would use it."""
    is_by_choice: bool = False
    """The caller asked for something else, and needs no warning."""

    @classmethod
    def because(cls, where: object, error: Exception) -> "Passed":
        return cls(str(where), as_reason(where, error))


def as_reason(where: object, error: Exception) -> str:
    """An error's message, for after a sentence that has named the file."""
    message = str(error)
    return message.replace(f"{where}, line", "At line", 1).replace(str(where), "It", 1)


@dataclass
class Account:
    sources: list[str] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    twins: list[tuple[str, str]] = field(default_factory=list)
    """Each is a spare copy, and what was read in its place."""
    passed: list[Passed] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """What shows that data is missing, such as labels without images. `verify` fails on these."""

    def warnings(self) -> list[str]:
        reasons: dict[str, list[str]] = {}
        for where, reason, is_by_choice in self.passed:
            if not (is_by_choice or reason in self.faults):
                reasons.setdefault(reason, []).append(where)
        passed = [f"Passed over {some_of(places)}. {reason}" for reason, places in reasons.items()]
        return [*self.faults, *passed, *dict.fromkeys(self.doubts)]

    def announce(self) -> None:
        for message in self.warnings():
            warn(message)

    def rename(self, old: str, new: str) -> None:
        """Call a download by its URL."""
        self.sources = [where.replace(old, new) for where in self.sources]
        self.uses = [use._replace(file=use.file.replace(old, new)) for use in self.uses]
        self.passed = [own._replace(where=own.where.replace(old, new)) for own in self.passed]
        self.doubts = [doubt.replace(old, new) for doubt in self.doubts]


def some_of(places: list[str], most: int = _MOST_NAMED) -> str:
    """Paths, with the folder that they share said once."""
    if len(places) == 1:
        return places[0]
    shared = os.path.commonprefix(places)
    folder = shared[: max(shared.rfind("/"), shared.rfind(os.sep), shared.rfind(":")) + 1]
    shown = ", ".join(place.removeprefix(folder) for place in places[:most])
    rest = f" and {len(places) - most:,} more" * (len(places) > most)
    return (
        f"{len(places):,} items in {folder.rstrip(':')} ({shown}{rest})" if folder else shown + rest
    )
