"""Opening a source from end to end: scan it, find its spec, load that, and check it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from mnist_store._base.advice import ChoiceError, notice
from mnist_store._base.errors import FormatError, MnistStoreError, changed_error
from mnist_store._base.text import dimensions, listed
from mnist_store._discovery import addresses, image_shape, layouts
from mnist_store._discovery.arrays import Reader, in_sequence
from mnist_store._discovery.cards import with_cards
from mnist_store._discovery.checks import siblings, unlabelled
from mnist_store._discovery.checks.unused import UnusedCheck
from mnist_store._discovery.layouts import saved
from mnist_store._discovery.layouts.guess import Guess, Reading
from mnist_store._discovery.layouts.readings import named_reading, readings_of
from mnist_store._discovery.load import Loaded, load
from mnist_store._discovery.report import (
    IGNORED,
    Line,
    Opened,
    OpenReport,
    at_most,
    file_line,
    line_of,
)
from mnist_store._discovery.source import Source, located
from mnist_store._discovery.spec_files import SpecFiles
from mnist_store._discovery.used import enter_used
from mnist_store._disk.paths import PathLike
from mnist_store._formats import names, registry
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import Layout, OpenOptions
from mnist_store._formats.sidecar import Description
from mnist_store._formats.spec import Spec
from mnist_store._storage import containers

_MOST_LISTED = 12


def open_source(source: PathLike, options: OpenOptions) -> Opened:
    with containers.kept_open():
        return Opening(source, options).run()


class Opening:
    def __init__(self, given: PathLike, options: OpenOptions) -> None:
        spec: Spec | None = options.spec
        self.source = located(given, _for_scanning(options, spec))
        if spec is None:
            spec = saved.at_the_top(self.source, options)
            if spec and spec.read_as:  # the files must be identified again, as that format
                self.source = located(given, _for_scanning(options, spec))
        self._spec, self._options = spec, options
        self._reader = Reader(options)
        """Reads the files of a given or saved spec. Each guessed reading has its own."""

    def run(self) -> Opened:
        with self._errors_with_arrays():
            guess = self._guess()
            _check_splits_of_labels(self._options, guess.spec, self.source)
            files = SpecFiles(guess.spec, self.source, guess.reader)
            try:
                if guess.is_guessed:
                    _guess_orders(guess, files)
                loaded = load(guess.spec, self.source, files, guess.is_guessed)
            finally:  # a source that was replaced halfway would give old images with new labels
                versions = guess.reader.versions
                if any(file.entry.version() != was for file, was in versions.items()):
                    raise changed_error(self.source.path)
            tables = with_cards(guess.spec, loaded, self.source)
            return Opened(tables, self._checked(guess, loaded))

    def files(self) -> list[File]:
        """Those of the dataset that would be opened, with their spare copies."""
        with self._errors_with_arrays():
            if self._spec is not None:
                guess = self._guess()
                return SpecFiles(guess.spec, self.source, guess.reader).files
            return [file for file in self._chosen.files if file.kind is not Kind.NOTES]

    @cached_property
    def _readings(self) -> list[Reading]:
        if self._spec is not None or self.source.file is not None:
            return []
        return readings_of(self.source, self._options)

    @cached_property
    def _named(self) -> Reading | None:
        return named_reading(self.source, self._options, self._readings)

    @cached_property
    def _chosen(self) -> Reading:
        return self._named or layouts.choose(self._readings, self.source, self._options)

    def _guess(self) -> Guess:
        if self._spec is not None:
            return saved.obeyed(self._spec, self.source, self._reader)
        return self._chosen.taken()

    def _checked(self, guess: Guess, loaded: Loaded) -> OpenReport:
        source, options, report = self.source, self._options, OpenReport()
        enter_used(guess.spec, loaded, report)
        is_named = self._spec is None and self._named is not None and options.images is not None
        own_files = [] if self._spec is not None else self._chosen.files
        unused = UnusedCheck(source, guess, loaded, self._readings, report)
        report.notices += (*guess.notices, *loaded.notices)
        is_our_export = any(isinstance(file.found, Description) for file in source.listing.files)
        if guess.is_guessed and not is_our_export:
            report.notices += siblings.check(guess.spec, loaded, source.path, options)
            report.notices += unlabelled.check(guess, loaded, source)
        unused.run(own_files, is_by_choice=options.picks_a_dataset or is_named)
        name = names.squashed([options.name or ""])
        if source.file is not None and name not in names.squashed([source.path]):
            text = (
                f"name= (--name) picks among the datasets of a folder, and is ignored for "
                f"{source.path}. Within a file, name the arrays with images= and labels=."
            )
            report.notices.append(notice(text))
        report.spec = replace(guess.spec, written_by=None)
        return report

    @contextmanager
    def _errors_with_arrays(self) -> Iterator[None]:
        """Attaches the source's arrays to an error, for `info`. A `ChoiceError` lists them."""
        try:
            yield
        except MnistStoreError as error:
            refusal, arrays = error, list(self._arrays())
            if isinstance(error, ChoiceError):
                refusal = FormatError(f"{error}{_arrays_sentence(arrays)}")
            vars(refusal)["arrays"] = arrays
            self._release_files(error)
            raise refusal from error.__cause__

    def _release_files(self, error: Exception) -> None:
        """A refusal's handler may replace the files, which Windows bars if they are mapped."""
        from traceback import clear_frames

        for name in ("_readings", "_named", "_chosen"):
            vars(self).pop(name, None)
        self._reader = Reader(self._options)
        clear_frames(error.__traceback__)

    def _arrays(self) -> Iterator[Line]:
        """The source's arrays, as far as they can be listed at little cost."""
        named = vars(self).get("_named")
        readings = [named] if named else vars(self).get("_readings", [])
        found = dict(self._reader.arrays)
        for reading in readings:
            _ = reading.guess  # which reads its files, if that is cheap
            found |= {file: reading.reader.arrays.get(file, []) for file in reading.files}
        for file, arrays in found.items():
            lines = [line_of(array, IGNORED, notice("")) for array in arrays]
            yield from lines or [file_line(file, IGNORED, notice(""))]


def _for_scanning(options: OpenOptions, spec: Spec | None) -> OpenOptions:
    if spec is None:
        return options
    try:
        format = spec.read_as and registry.named(spec.read_as).name
    except ValueError as error:
        raise spec.error("read_as", str(error)) from None
    return options._replace(spec=spec, format=format)


def _check_splits_of_labels(options: OpenOptions, spec: Spec, source: Source) -> None:
    for split, _ in addresses.given(options.labels):
        if split is not None and split not in spec.splits:
            raise ChoiceError(
                f"labels= (--labels) names the split {split!r}, but {source.path} has images only "
                f"for {listed(spec.splits)}. Correct the name, or give its images with images=."
            )


def _guess_orders(guess: Guess, files: SpecFiles) -> None:
    """Guessing the order reads pixels, so it is done only for the chosen reading."""
    for split in guess.spec.splits.values():
        if split.order is None and not files.are_pictures(split.images[0]):
            images = in_sequence([files.array(address, "images") for address in split.images])
            layout = images.contents.layouts.get(images.key, Layout())
            split.order, notices = image_shape.guess_order(
                images.rows, layout, split.shape, images.where
            )
            guess.notices += notices


def _arrays_sentence(lines: list[Line]) -> str:
    arrays = [f"{a.address!r} ({dimensions(a.shape)} {a.dtype})" for a in lines if a.shape]
    shown = at_most(arrays, _MOST_LISTED)
    return f" It has {shown}, which images= and labels= can name." if arrays else ""
