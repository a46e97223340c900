"""A guessed spec, and the reading that gives it: one way to take some files as a dataset."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from mnist_store._base.advice import ChoiceError, Notice, notice
from mnist_store._base.errors import MnistStoreError
from mnist_store._discovery import excuses
from mnist_store._discovery.arrays import FoundArray, Reader, is_cheap_to_read
from mnist_store._discovery.failures import without_frames
from mnist_store._discovery.report import LabelsOnlyError
from mnist_store._formats.base import File, Format
from mnist_store._formats.names import Name
from mnist_store._formats.spec import Spec

OFFERED_CLASS_LIST = notice("If it names the classes, give it under 'classes' in a spec.")


class NoImagesError(ChoiceError):
    """The files are whole, and none of their arrays can be images."""


def are_unnamed(classes: dict[int, str] | str | None) -> bool:
    """Whether a split's `classes` give no names, or only numbers, as folders `0` to `9` do."""
    return not isinstance(classes, str) and all(map(str.isdecimal, (classes or {}).values()))


@dataclass
class Guess:
    """A spec, and what was learned on the way to it."""

    spec: Spec
    reader: Reader
    is_guessed: bool = True
    notices: list[Notice] = field(default_factory=list)
    reasons: dict[str, Notice] = field(default_factory=dict)
    """By address: why a file, folder or array is not in the spec."""
    redundant: dict[str, str | None] = field(default_factory=dict)
    """By address, arrays that say nothing new, each with the address of any that it repeats."""
    joined: set[File] = field(default_factory=set)
    """The tables in which a column was found to name pictures."""
    has_picture_rows: bool = True
    has_named_images: bool = True

    @property
    def has_labels(self) -> bool:
        return any(split.labels for split in self.spec.splits.values())

    @property
    def lacks_class_names(self) -> bool:
        """Whether it has guessed labels, and no names for them but their numbers."""
        labelled = [split for split in self.spec.splits.values() if split.labels]
        unnamed = [split for split in labelled if are_unnamed(split.classes)]
        return self.is_guessed and bool(labelled) and unnamed == labelled

    @property
    def is_model(self) -> bool:
        files = self.reader.arrays.values()
        return bool(files) and all(map(excuses.are_weights, files))

    def explain(self, array: FoundArray, reason: Notice) -> None:
        self.reasons |= dict.fromkeys(array.addresses, reason)

    def set_aside(self, array: FoundArray, twin: FoundArray | None = None) -> None:
        self.redundant |= dict.fromkeys(array.addresses, twin.address if twin else None)


@dataclass(eq=False)
class Reading:
    title: str
    """As `name=` takes it."""
    name: Name
    format: Format
    files: list[File]
    reader: Reader
    make: Callable[[], Guess]
    is_of_arrays: bool = True
    """Whether it has array files that may hold images."""
    picture_count: int = 0
    owns_given_labels: bool = False
    """Whether `labels=` names one of its own files."""
    described: list[str] = field(default_factory=list)
    """For a saved spec: the addresses of its images."""

    @cached_property
    def _outcome(self) -> Guess | Exception:
        try:
            return self.make()
        except MnistStoreError as error:
            return without_frames(error)

    @cached_property
    def _is_tried(self) -> bool:
        return bool(self.picture_count) or is_cheap_to_read(self.files)

    @property
    def guess(self) -> Guess | None:
        """`None` if it is refused, or if its files are too large to be parsed on trial."""
        return self._outcome if self._is_tried and isinstance(self._outcome, Guess) else None

    @property
    def refusal(self) -> Exception | None:
        return self._outcome if self._is_tried and isinstance(self._outcome, Exception) else None

    @property
    def may_have_image_arrays(self) -> bool:
        """As `is_of_arrays`, unless reading the files has shown that they hold no images."""
        return self.is_of_arrays and not isinstance(self.refusal, LabelsOnlyError | NoImagesError)

    @property
    def is_model(self) -> bool:
        return self.guess is not None and self.guess.is_model

    def taken(self) -> Guess:
        """Its spec, at whatever cost. Raises its refusal."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome
