"""Check 2: splits have one shape and the same columns, and each class is like the others."""

import glob
from collections.abc import Iterator

from mnist_store._base.advice import Notice, advice, notice
from mnist_store._base.text import dimensions, listed
from mnist_store._discovery.layouts.class_folders import only_holds_pictures
from mnist_store._discovery.load import Loaded
from mnist_store._formats import spec as specs
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.pictures.folders import number_classes
from mnist_store._formats.spec import Spec
from mnist_store._table.table import IMAGES

_CONFIRM = advice("To confirm that", labels=specs.FOLDER)
_SAVE = "If that is right, save the spec with `mnist-store info --save-spec`."


def check(spec: Spec, loaded: Loaded, source: str, options: OpenOptions) -> Iterator[Notice]:
    arrays = (columns[IMAGES].array for columns in loaded.columns.values() if IMAGES in columns)
    files = {array.file for array in arrays if array.contents.is_as_written}
    if len(files) != 1:  # the splits of one archive of ours are as their writer wanted them
        yield from _unlike_splits(loaded, source, options)
    if options.labels is None:
        yield from _unlike_classes(spec, loaded)


def _unlike_splits(loaded: Loaded, source: str, options: OpenOptions) -> Iterator[Notice]:
    tables = loaded.tables
    first = "train" if "train" in tables else next(iter(tables))
    labelled = [name for name, table in tables.items() if table.labels is not None]
    for name, table in tables.items():
        shapes = dimensions(tables[first].image_shape), dimensions(table.image_shape)
        if shapes[0] != shapes[1] and options.images is None:
            yield notice(
                f"In {source}, the images of {first!r} are {shapes[0]}, but those of {name!r} are "
                f"{shapes[1]}. {_SAVE}"
            )
        if labelled and name not in labelled:
            if name == "train" and options.labels is None:
                yield notice(
                    f"In {source}, {listed(labelled)} has labels and 'train' has none. If they "
                    "are missing, fetch them."
                )
            continue
        odd = sorted(table.fields.keys() ^ tables[first].fields.keys())
        if odd and options.labels is not False and (first in labelled or not labelled):
            yield notice(
                f"In {source}, only one of {first!r} and {name!r} has the fields {listed(odd)}. "
                f"{_SAVE}"
            )


def _unlike_classes(spec: Spec, loaded: Loaded) -> Iterator[Notice]:
    classes: set[str] = set()
    for name, found in loaded.pictures.sets.items():
        split, folders = spec.splits[name], found.distinct_titles(specs.TOP_FOLDER)
        where = f"{loaded.pictures.source}/{found.runs[0].base}"
        if split.labels in ((specs.FOLDER,), (specs.TOP_FOLDER,)):
            classes |= folders
            with_pictures = found.distinct_titles(specs.FOLDER)
            inner = sorted(with_pictures - folders)
            if both := [one for one in inner if one.partition("/")[0] in with_pictures]:
                yield notice(
                    f"The top folders of {where} are read as the classes, with all in them, such "
                    f"as {both[0]!r}.",
                    advice("To confirm that", labels=specs.TOP_FOLDER),
                    advice("If the inner ones are classes too", labels=specs.FOLDER),
                )
        elif not split.labels and len(folders) == 1 and not only_holds_pictures(min(folders)):
            yield notice(
                f"The pictures in {where}{min(folders)} get no labels, as that is the only folder.",
                advice("If it is a class", labels=specs.FOLDER),
                advice("If not", labels=False),
            )
    if len(classes) == 1:
        yield notice(
            f"{loaded.pictures.source} has only one class, {min(classes)!r}.",
            _CONFIRM,
            advice("If it is no class", labels=False),
        )
    yield from _words_among_numbers(sorted(classes), loaded)


def _words_among_numbers(classes: list[str], loaded: Loaded) -> Iterator[Notice]:
    source, sets = loaded.pictures.source, loaded.pictures.sets
    numbers, _ = number_classes(classes)
    words = [name for name in classes if not name.isdecimal()]
    moved = [name for name in classes if name.isdecimal() and int(name) != numbers[name]]
    if not 0 < 2 * len(words) < len(classes) or not (moved or len(words) == 1):
        return
    text = f"In {source}, the folders {listed(words)} are not numbers like the other classes."
    if moved:
        last = moved[-1]
        text += f" So all count in sorted order, and {last!r} gets the label {numbers[last]}."
    calls = [_CONFIRM]
    if not any(word[0].isdecimal() for word in words):
        globs = {name: f"{glob.escape(found.runs[0].base)}[0-9]*" for name, found in sets.items()}
        numbered = globs["train"] if list(globs) == ["train"] else globs
        calls.append(advice("For the numbered folders alone", images=numbered))
    yield notice(text, *calls)
