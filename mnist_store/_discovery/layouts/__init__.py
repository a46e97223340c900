"""Guessing: the ordered table of layouts. `docs/opening.md` gives each a paragraph.

Each way to read some of a source's files as a dataset is a `Reading`, which gives a spec or a
refusal. The first layout that a reading fits is taken. `checks/unused.py` names the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

from mnist_store._base.advice import Advice, ChoiceError, advice
from mnist_store._base.errors import DatasetNotFoundError, MnistStoreError
from mnist_store._base.text import listed
from mnist_store._discovery.candidates import least, narrowed
from mnist_store._discovery.excuses import FEW_PICTURES
from mnist_store._discovery.layouts.guess import Reading
from mnist_store._discovery.source import Source
from mnist_store._formats import names, registry
from mnist_store._formats.contents import OpenOptions

# So many pictures are no longer a few figures.
_MANY_PICTURES = 20


class Layout(NamedTuple):
    name: str
    fits: Callable[[Reading], bool]


def _are_labelled_arrays(reading: Reading) -> bool:
    if not reading.may_have_image_arrays:
        return False
    if reading.guess is None:  # it is refused, or too large to be parsed on trial
        return reading.name.is_telling or reading.refusal is None
    return reading.guess.has_picture_rows and reading.guess.has_labels


def _are_labelled_pictures(reading: Reading) -> bool:
    if reading.guess is None:
        return reading.picture_count >= _MANY_PICTURES
    return reading.picture_count > 0 and reading.guess.has_labels


def _are_named_arrays(reading: Reading) -> bool:
    return _is_an_array_of_pictures(reading) and bool(
        reading.guess and reading.guess.has_named_images
    )


def _is_an_array_of_pictures(reading: Reading) -> bool:
    if not reading.is_of_arrays or reading.guess is None:
        return False
    return reading.guess.has_picture_rows and not reading.is_model


LAYOUTS = (
    Layout("arrays with labels", _are_labelled_arrays),
    Layout("pictures with labels", _are_labelled_pictures),
    Layout("arrays that are named as images or as a split", _are_named_arrays),
    Layout("many pictures", lambda reading: reading.picture_count >= _MANY_PICTURES),
    Layout("any array of pictures", _is_an_array_of_pictures),
    Layout("a few pictures", lambda reading: reading.picture_count > FEW_PICTURES),
    Layout("any rows of numbers", lambda reading: reading.is_of_arrays and not reading.is_model),
    Layout("whatever is left", lambda reading: True),
)
_SURE_LAYOUTS = LAYOUTS[:4]


def choose(readings: list[Reading], source: Source, options: OpenOptions) -> Reading:
    """Of the readings that fit the first layout, the one nearest to the top."""
    found = _selected(readings, source, options)
    if len(found) > 1:
        fitting = ([*filter(layout.fits, found)] for layout in LAYOUTS)
        found = next(filter(None, fitting))
        found = narrowed(found, lambda reading: reading.owns_given_labels)
        found = least(found, lambda reading: len(reading.name.place))
        found = least(found, lambda reading: registry.ALL.index(reading.format))
    if len(found) > 1:
        if not any(calls_for(reading, readings) for reading in found):
            found[0].taken()  # none of them opens, and so the first one's refusal says more
        titles = listed(sorted(reading.title for reading in found), 30)
        raise ChoiceError(
            f"{source.path} holds several datasets: {titles}.",
            *(call for reading in found[:8] for call in calls_for(reading, readings)),
            *as_class_files(readings),
        )
    if not (options.picks_a_dataset or any(layout.fits(found[0]) for layout in _SURE_LAYOUTS)):
        _check_no_split_is_unread(source)
    return found[0]


def calls_for(reading: Reading, readings: list[Reading]) -> list[Advice]:
    """The options that pick a reading, if it has a spec or is too large to tell."""
    if reading.refusal is not None and not isinstance(reading.refusal, ChoiceError):
        return []
    when = f"For {reading.title!r}"
    options: dict[str, object] = {"format": reading.format.name}
    if not reading.picture_count:
        rivals = _called(reading.title, readings)
        options = {"name": reading.title} | (options if len(rivals) > 1 else {})
    if isinstance(reading.refusal, ChoiceError):
        return [Advice(when, options | call.options) for call in reading.refusal.notice.advice]
    return [Advice(when, options)]


def as_class_files(readings: list[Reading]) -> list[Advice]:
    """Only arrays that are all alike can each be a class."""
    files = [file for reading in readings for file in reading.files if file.kind.may_be_images]
    if len(files) < 2 or any(file.name.role or not file.format.is_lazy for file in files):
        return []
    try:
        contents = [file.format.claim(file, OpenOptions()) for file in files]
    except MnistStoreError:
        return []
    forms = {(rows.shape[1:], rows.dtype) for one in contents for rows in one.arrays.values()}
    if len(forms) != 1 or not forms.pop()[0]:
        return []
    return [advice("If each file is one class", format="class-files")]


def _selected(readings: list[Reading], source: Source, options: OpenOptions) -> list[Reading]:
    """Those that `format=` and `name=` leave."""
    found = [reading for reading in readings if options.format in (None, reading.format.name)]
    if not found:
        raise _nothing_found_error(source, options)
    if options.name is None:
        return found
    if called := _called(options.name, found):
        return called
    titles = listed(dict.fromkeys(reading.title for reading in found), 30)
    raise DatasetNotFoundError(
        f"{source.path} has no dataset named {options.name!r}. It has {titles}."
    )


def _called(name: str, readings: list[Reading]) -> list[Reading]:
    """The datasets with this title, or else with these words in their titles."""
    spelled, words = names.squashed([name]), names.parse(name).stem
    titled = [one for one in readings if spelled == names.squashed([one.title])]
    worded = [one for one in readings if spelled and spelled == names.squashed(one.name.words)]
    return titled or worded or [one for one in readings if words and words <= one.name.stem]


def _check_no_split_is_unread(source: Source) -> None:
    """A few figures are not the dataset, if a file that is named for a split cannot be read."""
    for unread in source.listing.unread:
        if unread.error and unread.may_be_data and unread.name.split:
            raise unread.error


def _nothing_found_error(source: Source, options: OpenOptions) -> MnistStoreError:
    entry, listing = source.entry, source.listing
    for unread in listing.unread:
        if isinstance(unread.error, MnistStoreError) and unread.may_be_data:
            return unread.error
    if listing.is_guessed:
        entry.check_allowed()
        return DatasetNotFoundError(
            f"{source.path} is neither a file, a Zarr archive, nor a folder that lists any data or "
            "has it under the usual names. Check the address."
        )
    present = entry.members() if entry.is_file() else [child[0] for child in entry.children(bool)]
    if not present:
        return DatasetNotFoundError(
            f"{source.path} holds no data files: it is empty. Check the path, or get a dataset "
            "with fetch()."
        )
    return DatasetNotFoundError(
        f"{source.path} holds no {options.format or 'data'} files that are read: it has "
        f"{listed(present, 6)}. Check the path. Data in another form goes through "
        "Dataset.from_arrays() or from_iterable()."
    )
