"""Which of a dataset's arrays are images, and of which split."""

from typing import NamedTuple

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._discovery.arrays import FoundArray, can_be_pictures
from mnist_store._discovery.candidates import grouped, least, narrowed
from mnist_store._formats.names import RARER_SPLITS
from mnist_store._table.table import IMAGES, LABELS


class ImageArray(NamedTuple):
    split: str
    array: FoundArray
    namesakes: list[FoundArray]
    """Arrays that could stand in its place, and so should equal it."""


def find_images(arrays: list[FoundArray]) -> list[ImageArray]:
    """The main images, and each other array that is a further split and no field."""
    possible = [
        array
        for array in arrays
        if array.name.role == IMAGES or (array.name.role is None and len(array.rows.shape) > 1)
    ]
    given_splits = {_split_word(array) for array in possible if array.is_given}
    possible = [a for a in possible if a.is_given or _split_word(a) not in given_splits]
    if not possible:
        return []
    mains = _likeliest(possible)
    _check_sole_guess(mains, arrays)
    namesakes = grouped(possible, lambda array: (_split_word(array), array.name.stem))
    candidates = {same[0]: same[1:] for same in map(_of_most_dimensions, namesakes.values())}
    found: list[FoundArray] = []
    for array in sorted(candidates, key=lambda array: (array not in mains, len(array.name.stem))):
        if array.is_given or not found or _is_further_split(array, found, arrays):
            found.append(array)
    found.sort(key=arrays.index)
    return [ImageArray(_split_name(array, found), array, candidates[array]) for array in found]


def _split_word(array: FoundArray) -> str:
    return array.given_split or array.name.split or "train"


def _likeliest(arrays: list[FoundArray]) -> list[FoundArray]:
    """What its rows are counts before what it is called."""
    likely = narrowed(
        arrays,
        lambda array: array.is_given,
        lambda array: can_be_pictures(array.rows),
        lambda array: array.name.role == IMAGES,
        lambda array: len(array.rows) != 1,  # a lone picture, such as the mean
    )
    return least(likely, lambda array: len(array.name.stem))


def _of_most_dimensions(arrays: list[FoundArray]) -> list[FoundArray]:
    return least(_likeliest(arrays), lambda array: -len(array.rows.shape))


def _has_own_labels(images: FoundArray, arrays: list[FoundArray]) -> bool:
    own = images.name.split, images.name.stem
    return any(a.name.role == LABELS and (a.name.split, a.name.stem) == own for a in arrays)


def _is_further_split(array: FoundArray, found: list[FoundArray], arrays: list[FoundArray]) -> bool:
    name, shape = array.name, array.rows.shape
    if found[0].given_split is not None or len(shape) == 1:
        return False
    if array.has_stated_role or _has_own_labels(array, arrays):
        return True
    if found[0].is_given and name.role is None:
        return False
    if any(name.stem == images.name.stem for images in found):
        return True  # the same array of another split
    is_alike = any(shape[1:] == images.rows.shape[1:] for images in found)
    is_new_split = all(name.split not in (None, images.name.split) for images in found)
    if name.role == IMAGES or name.has_rarer_split:
        return (is_alike and shape[0] > 1) or (is_new_split and can_be_pictures(array.rows))
    return is_alike and is_new_split and not name.words


def _check_sole_guess(mains: list[FoundArray], arrays: list[FoundArray]) -> None:
    """Images whose name does not say so must be the only likely ones."""
    first = mains[0]
    others = [
        array
        for array in mains[1:]
        if array.name.split == first.name.split
        and (array.name.stem != first.name.stem or array.file is first.file)
        and not _has_own_labels(array, arrays)
    ]
    if first.name.role is not None or not others:
        return
    calls = [advice("To choose", images=array.address) for array in (first, *others[:7])]
    if len({(array.rows.shape[1:], array.rows.dtype) for array in arrays}) == 1:
        calls.append(advice("If each is one class", format="class-files"))
    raise ChoiceError(f"{first.file} has several arrays that could be the images.", *calls)


def _split_name(images: FoundArray, found: list[FoundArray]) -> str:
    """The words that not all images share name a split, where no usual word is enough."""
    name = images.name
    if images.given_split or images.key in images.contents.splits:
        return images.given_split or str(name.split)
    others = (array.name for array in found if array.name.split == name.split)
    if name.split and all(name.stem <= other.stem for other in others):
        return name.split
    common = frozenset.intersection(*(array.name.stem for array in found))
    own = [w for w in name.words if w.lower() not in common or w.lower() in RARER_SPLITS]
    return "-".join(filter(None, (name.split, *own))) or "train"
