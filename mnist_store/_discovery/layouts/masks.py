"""Pictures whose names match those of other pictures one to one: masks, and not classes."""

import glob
import posixpath
import re
from collections import Counter
from typing import NamedTuple

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed
from mnist_store._discovery.candidates import narrowed
from mnist_store._discovery.layouts.class_folders import only_holds_pictures
from mnist_store._discovery.layouts.folder_tree import Node
from mnist_store._discovery.picture_sets import PictureSet, Run, mask_of_each
from mnist_store._formats import names
from mnist_store._formats import spec as specs
from mnist_store._table.table import IMAGES

_WORDS = "masks?|labels?|seg|segs|segmentations?|gt|groundtruth|truth|annotations?|trimaps?"
_AFFIX = re.compile(rf"(?i)^(?:{_WORDS})[-_. ]|[-_. ](?:{_WORDS})(?=\.[a-z]+$)")
_HINTS = ("mask", "label", "seg", "gt", "truth", "annotation", "trimap")


class MaskFolder(NamedTuple):
    images: str
    masks: str

    def masks_of(self, address: str) -> str | None:
        """For the images' folder or one inside it, the folder of their masks."""
        if address == self.images or address.startswith(f"{self.images}/"):
            return self.masks + address.removeprefix(self.images)
        return None


def take_out_folders(
    root: Node, source: str, wanted: str | None, may_ask: bool
) -> list[MaskFolder]:
    """Finds each folder of masks beside its pictures, and removes it from the tree.

    `wanted` is the name that the caller has given to them.
    """
    pairs = []
    for parent in list(root.walk()):
        siblings = list(parent.children.values())
        suspects = [node for node in siblings if _is_called_masks(node, wanted)]
        others = [node for node in siblings if node not in suspects]
        for masks in suspects:
            matching = _matching(masks, others)
            images = _images_among(matching)
            if images is None:
                continue
            if len(matching) > 1 and not wanted:
                if may_ask:
                    rivals = [node for node in siblings if node in (*suspects, *matching)]
                    raise _several_masks_error(source, images, rivals)
                continue
            if wanted or only_holds_pictures(images.name) or _appear_different(images, masks):
                pairs.append(MaskFolder(images.address, masks.address))
                root.remove(masks)
            elif may_ask:
                raise _unclear_error(source, images, masks)
        if may_ask and len(siblings) == 2 and not suspects:
            _check_are_not_masks(source, *siblings)
    return pairs


def check_none_are_unmatched(found: PictureSet, wanted: str, source: str) -> None:
    """Masks that the caller has named, and that match no pictures, must not become a class."""
    for run in found.runs:
        if f"/{wanted}/" in f"/{run.folder.prefix}":
            raise FormatError(
                f"In {source}, the masks in {run.folder.address!r} do not have the names of the "
                "pictures beside them. Name them all alike, as 7.png or 7_mask.png for 7.jpg."
            )


def glob_by_affix(found: PictureSet) -> str | None:
    """The address of masks that lie among their pictures, as `7_mask.png` beside `7.png`."""
    affixes: Counter[str] = Counter()
    for run in found.runs:
        text = "/".join(run.names).lower()
        if not any(hint in text for hint in _HINTS):
            continue
        stems = {posixpath.splitext(name)[0] for name in run.names}
        for name in run.names:
            match = _AFFIX.search(name)
            if match and posixpath.splitext(_AFFIX.sub("", name, 1))[0] in stems:
                affixes[f"*{match[0]}.*" if match.start() else f"{match[0]}*"] += 1
    if not affixes:
        return None
    ((pattern, count),) = affixes.most_common(1)
    is_common = 4 * count >= sum(len(run.names) for run in found.runs)
    return f"{glob.escape(found.runs[0].base)}**/{pattern}" if is_common else None


def _is_called_masks(node: Node, wanted: str | None) -> bool:
    if wanted is not None:
        return node.address == wanted or node.address.endswith(f"/{wanted}")
    return any(re.fullmatch(_WORDS, word.lower()) for word in names.tokens(node.name))


def _set_of(node: Node) -> PictureSet:
    folders = (inner.folder for inner in node.walk() if inner.folder)
    return PictureSet([Run(f"{node.address}/", folder, folder.names) for folder in folders])


def _matches(images: Node, masks: Node) -> int:
    try:
        return len(mask_of_each(_set_of(images), _set_of(masks)))
    except FormatError:
        return 0


def _matching(masks: Node, siblings: list[Node]) -> list[Node]:
    """The siblings of its split that most of its names match."""
    split = names.parse(masks.name).split
    near = [node for node in siblings if names.parse(node.name).split == split]
    return [node for node in near if 2 * _matches(node, masks) > max(node.count, masks.count)]


def _images_among(nodes: list[Node]) -> Node | None:
    found = narrowed(nodes, lambda node: names.parse(node.name).role == IMAGES)
    return found[0] if len(found) == 1 else None


def _appear_different(first: Node, second: Node) -> bool:
    """Whether their pictures have another mode, or another range of values."""
    if first.appearance is None or second.appearance is None:
        return False
    differ_in_mode = first.appearance.is_colour != second.appearance.is_colour
    return differ_in_mode or first.appearance.has_few_values != second.appearance.has_few_values


def _check_are_not_masks(source: str, first: Node, second: Node) -> None:
    if first.count != second.count or any(names.parse(node.name).split for node in (first, second)):
        return
    if first.count > 2 and _have_same_stems(first, second) and _appear_different(first, second):
        if first.appearance is not None and first.appearance.has_few_values:
            raise _unclear_error(source, images=second, masks=first)
        raise _unclear_error(source, images=first, masks=second)


def _have_same_stems(first: Node, second: Node) -> bool:
    ours, theirs = (
        [posixpath.splitext(name)[0] for run in _set_of(node).runs for name in run.names[:100]]
        for node in (first, second)
    )
    return ours == theirs


def _several_masks_error(source: str, images: Node, matching: list[Node]) -> ChoiceError:
    rivals = [node for node in matching if node is not images]
    return ChoiceError(
        f"In {source}, the pictures of {images.address!r} have the same names as those of "
        f"{listed(node.address for node in rivals)}, so it is unclear which are their masks.",
        *(advice("To choose", labels=node.name) for node in rivals),
        advice("If each folder is a class", labels=specs.FOLDER),
    )


def _unclear_error(source: str, images: Node, masks: Node) -> ChoiceError:
    return ChoiceError(
        f"In {source}, the pictures of {images.address!r} and {masks.address!r} have the same "
        "names, and may be images and their masks.",
        advice("If they are", labels=masks.name),
        advice("If each folder is a class", labels=specs.FOLDER),
    )
