"""Whether the folders in a split are classes."""

import re
from collections.abc import Mapping

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._base.text import listed
from mnist_store._discovery.candidates import grouped
from mnist_store._discovery.picture_sets import PictureSet
from mnist_store._disk.paths import is_plain_name
from mnist_store._formats import names
from mnist_store._formats import spec as specs
from mnist_store._formats.pictures.folders import is_numbered

_NO_CLASS = re.compile(r"unknown|unlabell?ed|all(classes)?|none|noclass|dummy|pictures|photos")


def class_addresses(sets: Mapping[str, PictureSet]) -> dict[str, str]:
    """For each split whose folders are classes, the address that reads them so."""
    tops = {split: found.distinct_titles(specs.TOP_FOLDER) for split, found in sets.items()}
    shared = {name for folders in tops.values() if len(folders) > 1 for name in folders}
    addresses = {}
    for split, folders in tops.items():
        is_lone = len(folders) == 1 and not (folders <= shared or is_numbered(min(folders)))
        if folders and not is_lone and not are_parts(folders):
            is_nested = any(len(run.inner_folders()) > 1 for run in sets[split].runs)
            addresses[split] = specs.TOP_FOLDER if is_nested else specs.FOLDER
    return addresses


def only_holds_pictures(folder: str) -> bool:
    """As `images` and `test/test` do, and the `unknown` that another loader's demand has added."""
    name = names.parse(folder)
    if name.split or name.role or not name.words:
        return True
    return _NO_CLASS.fullmatch(names.squashed([folder])) is not None


def are_parts(folders: set[str]) -> bool:
    parsed = [names.parse(folder) for folder in folders]
    return all(name.part is not None for name in parsed) and len({n.words for n in parsed}) == 1


def check_are_classes(found: PictureSet, source: str) -> None:
    """Refuses folders that are as likely to be something else."""
    runs = [run for run in found.runs if run.inner_folders()]
    tops = grouped(runs, lambda run: run.inner_folders()[0])
    base = runs[0].base
    each = [advice(f"For {top!r} alone", images=base + top) for top in list(tops)[:8]]
    if roles := [top for top in tops if names.is_plain_role(top) and len(top) > 2]:
        raise ChoiceError(
            f"The folders {listed(tops)} of {source} would be the classes, but {roles[0]!r} does "
            "not sound like one.",
            advice("If they are classes", labels=specs.FOLDER),
            *each,
        )
    splits = {top: base + top for top in tops if is_plain_name(top)}
    as_splits = [advice("If the top ones are splits", images=splits)] if len(tops) < 5 else []
    for top, own in tops.items():
        inner = sorted({"/".join(run.inner_folders()) for run in own})
        if len(inner) > 1 and top not in inner:
            raise ChoiceError(
                f"The folders of {source} hold folders of their own, such as {listed(inner[:2])}, "
                "so it is unclear which are the classes.",
                advice("If the inner ones are", labels=specs.FOLDER),
                advice("If the top ones are", labels=specs.TOP_FOLDER),
                *as_splits,
                *each,
            )
