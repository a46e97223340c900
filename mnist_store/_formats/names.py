"""What the name of a file, folder or array says: a split, a role, and words for its dataset."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

ZARR_MARKERS = ("zarr.json", ".zgroup", ".zarray")
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("t10k", "test", "testing"), "test"),
}
_ROLES = {
    **dict.fromkeys(
        ("image", "images", "img", "imgs", "x", "patterns", "pixels", "features", "inputs"),
        "images",
    ),
    **dict.fromkeys(("label", "labels", "lbl", "lbls", "y", "target", "targets"), "labels"),
}
_FILLER = re.compile(
    r"idx\d*|u?byte|short|u?int\d*|float\d*|double|gz|gzip|xz|bz2|zip|npy|npz|[ct]sv|txt|pkl|pickle"
    r"|zarr|bin|dat|raw|data|datasets?|set|files|archive|downloads?|copy"
)
_NOISE = re.compile(
    r"(?i)\(\d+\)|\barr_\d+|(?<=\.gz)\.\d+$|(?<=copy) \d+"
    r"|(?<![a-z])((with|without|no)[_ -]?labels?|(un)?labell?ed)"
)
_GLUED = re.compile(
    r"(?i)({0})({1}|set|data)|({1})({0})".format("|".join(SPLITS), "|".join(_ROLES))
)


class Name(NamedTuple):
    words: tuple[str, ...] = ()
    split: str | None = None
    role: str | None = None

    def inside(self, outer: "Name") -> "Name":
        """This name, with what it leaves unsaid taken from the folder or file around it."""
        return Name(self.words, self.split or outer.split, self.role or outer.role)


@lru_cache(maxsize=1024)
def parse(text: str) -> Name:
    words, splits, roles = [], {}, set()
    for word in _tokens(_NOISE.sub(" ", text)):
        lower = word.lower()
        if lower in SPLITS:
            splits[SPLITS[lower]] = word
        elif lower in _ROLES:
            roles.add(_ROLES[lower])
        elif not _FILLER.fullmatch(lower):
            words.append(word)
    split = "-".join(splits.values()) if len(splits) > 1 else next(iter(splits), None)
    # In `image_labels` the labels are meant.
    return Name(tuple(words), split, max(roles, default=None))


def _tokens(text: str) -> Iterable[str]:
    for word in re.findall(r"[^\W_]+", text):
        humps = re.split(r"(?<=[a-z0-9])(?=[A-Z])", word)
        if glued := _GLUED.fullmatch(word):
            yield from filter(None, glued.groups())
        elif any(
            len(hump) > 1 and (hump.lower() in SPLITS or hump.lower() in _ROLES) for hump in humps
        ):
            yield from humps
        else:
            yield word


def is_plain_role(text: str) -> bool:
    """Whether a name such as `y_train` says images or labels, and nothing unfamiliar."""
    name = parse(text)
    return name.role is not None and not name.words


def squashed(words: Iterable[str]) -> str:
    """Words as they compare: `Fashion-MNIST` and `FashionMNIST` are the same."""
    return re.sub(r"[\W_]", "", "".join(words).lower())


def check_split_name(split: object) -> str:
    """Split names become file names, so they must be safe as such on every system."""
    if (
        not isinstance(split, str)
        or not re.fullmatch(r'(?!__|zarr\.json$)[^. /\\:*?"<>|][^/\\:*?"<>|]{0,99}(?<![. ])', split)
        or not split.isprintable()
    ):
        raise ValueError(
            f"{split!r} cannot name a split, because it could not name a file. "
            "Use up to 100 letters, digits, spaces, '-' or '_'."
        )
    return split
