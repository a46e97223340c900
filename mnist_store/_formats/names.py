"""What the name of a file, folder or array says: a split, a role, and words for its dataset."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("t10k", "test", "testing"), "test"),
}
RARER_SPLITS = ("extra", "eval", "dev", "holdout", "unlabeled", "unlabelled")
"""These count as splits only beside a usual one."""
_ROLES = {
    **dict.fromkeys(
        ("image", "images", "img", "imgs", "x", "patterns", "pixels", "features", "inputs", "fea"),
        "images",
    ),
    **dict.fromkeys(("label", "labels", "lbl", "lbls", "y", "target", "targets", "gnd"), "labels"),
}
_TELLING = {*SPLITS, *_ROLES}
_CLASSIC = (("images", 3), ("labels", 1))
_FILLER = re.compile(
    r"idx\d*|u?byte|short|u?int\d*|float\d*|double|gz|gzip|xz|bz2|zip|npy|npz|[ct]sv|txt|pkl|pickle"
    r"|zarr|bin|dat|raw|data|datasets?|set|files|archive|downloads?|copy"
    r"|tar|tgz|parquet|h5|hdf5?|mat|arff|libsvm|svm|batch|pth?|arrow|feather|jsonl|processed"
)
_NOISE = re.compile(
    r"(?i)\(\d+\)|\barr_\d+|(?<=\.gz)\.\d+$|(?<=copy) \d+|\.p$"
    r"|(?<![a-z])((with|without|no)[_ -]?labels?|(un)?labell?ed)"
)
_PART = re.compile(
    r"(?i)(?<![a-z0-9])(?:(?:batch|part|shard|chunk)[-_. ]?(\d{1,9})|(\d{1,9})(?=-of-\d|\.parquet)"
    r"|(?<=-)(0\d{3,8})(?=\.tar))"
    r"(?:-of-(?P<parts>\d{1,9}))?(?:-[0-9a-f-]{16,}(?:-?c\d+)?)?(?![a-z0-9])"
)
_SPLIT_SUFFIXES = {
    re.compile(r"\.(t|tes)(?=\.|$)"): ".test",
    re.compile(r"\.tra?(?=\.|$)"): ".train",
    re.compile(r"(?i)(?<=\b[xy])_?trn?\b"): "_train",
    re.compile(r"(?i)(?<=\b[xy])_?t(e|st)\b"): "_test",
}
_GLUED = re.compile(
    r"(?i)({0})({1}|set|data)|({1})({0})".format(
        "|".join((*SPLITS, *RARER_SPLITS)), "|".join(_ROLES)
    )
)
_BYPRODUCT = re.compile(
    r"(?i)readme|licen[cs]e|notes?|(sample)?submissions?|pred(iction)?s?|models?|weights|params"
    r"|checkpoints?|ckpt|logs?|loss(es)?|history|metrics|results?|stats|statistics|mean|std"
    r"|cnn|mlp|lenet|resnet\d*|classifier|names|config|meta|version|mapping|confusion"
    r"|(plots?|figs?|figures?|screenshots?)\d*|docs?|assets|runs"
)
_RESULT = re.compile(r"(?i)samples?|sub|outputs?|benchmark")
_CLASS_LIST = re.compile(r"(?i)(list|fine|coarse|class|category)?(classes|names)|categories")
_METADATA = re.compile(r"(?i)meta(data)?|classes|names|mapping|annotations?")


class Name(NamedTuple):
    words: tuple[str, ...] = ()
    split: str | None = None
    role: str | None = None
    part: int | None = None
    """Its number, if it is one of several files that are joined in order."""
    parts: int | None = None
    """How many such files there are, if the name says."""
    place: tuple[str, ...] = ()
    """The folders on the way to it that name a dataset, unlike `raw` or `train`."""
    leads: bool = False
    """Whether a word comes before the split, as a dataset's name does, and unlike `train_aug`."""

    @property
    def stem(self) -> frozenset[str]:
        """What is left of an address once the words for its split and role are taken out."""
        words = (*"-".join(self.place).split("-"), *self.words)
        return frozenset(word.lower() for word in words if word)

    @property
    def is_telling(self) -> bool:
        return bool(self.split or self.role)

    @property
    def is_metadata(self) -> bool:
        return any(map(_METADATA.fullmatch, self.words))

    @property
    def is_annotations(self) -> bool:
        return "annotation" in "".join(self.words).lower()

    @property
    def has_rarer_split(self) -> bool:
        return any(word.lower() in RARER_SPLITS for word in self.words)

    def inside(self, outer: "Name") -> "Name":
        """This name, with what it leaves unsaid taken from the folder or file around it."""
        split, role = self.split or outer.split, self.role or outer.role
        words = (*(word for word in outer.words if word not in self.words), *self.words)
        return self._replace(words=words, split=split, role=role, place=outer.place)

    @property
    def is_byproduct(self) -> bool:
        """Whether it names what lies beside data without being any, such as a plot or a model."""
        return any(map(_BYPRODUCT.fullmatch, self.words))

    @property
    def is_class_list(self) -> bool:
        return _CLASS_LIST.fullmatch("".join(self.words)) is not None

    @property
    def is_result(self) -> bool:
        """For a table of ids and labels: whether it is named as a model's answers."""
        return self.is_byproduct or any(map(_RESULT.fullmatch, self.words))


@lru_cache(maxsize=1024)
def parse(text: str) -> Name:
    part = parts = None
    if numbered := _PART.search(text):
        part = int(next(filter(None, numbered.groups())))
        parts = int(numbered["parts"] or 0) or None
        text = _PART.sub(" ", text)
    for suffix, split_word in _SPLIT_SUFFIXES.items():
        text = suffix.sub(split_word, text)
    words: list[str] = []
    splits, roles, leads = {}, set(), False
    found = list(tokens(_NOISE.sub(" ", text)))
    # In `x_target` and `target/images`, the target is a domain.
    is_domain = len({word.lower() for word in found} & _ROLES.keys()) > 1
    for word in found:
        lower = word.lower()
        if lower in SPLITS:
            splits[SPLITS[lower]], leads = word, bool(words)
        elif lower in _ROLES and not (is_domain and lower == "target"):
            roles.add(_ROLES[lower])
        elif not _FILLER.fullmatch(lower):
            words.append(word)
    if not splits and (unlabelled := re.search(r"(?i)(?<![a-z])unlabell?ed", text)):
        words.append(unlabelled[0])  # a split of its own, where it has no other
    split = "-".join(splits.values()) if len(splits) > 1 else next(iter(splits), None)
    # In `image_labels` the labels are meant.
    role = "labels" if "labels" in roles else next(iter(roles), None)
    return Name(tuple(words), split, role, part, parts, leads=leads)


def tokens(text: str) -> Iterable[str]:
    for word in re.findall(r"[^\W_]+", text):
        humps = re.split(r"(?<=[a-z0-9])(?=[A-Z])", word)
        if glued := _GLUED.fullmatch(word):
            yield from filter(None, glued.groups())
        elif any(len(hump) > 1 and hump.lower() in _TELLING for hump in humps):
            yield from humps
        else:
            yield word


@lru_cache(maxsize=1024)
def without_split(key: str) -> str:
    """An array's name as it is in every split: `masks_train` and `train/masks` are `masks`."""
    name = key.rpartition("/")[2]
    if not parse(name).split:
        return name
    return "_".join(word for word in tokens(name) if word.lower() not in SPLITS)


def as_splits(values: Collection[str]) -> dict[str, str]:
    """The split that each value of a column names. Nothing, if one is blank or none is usual."""
    if "" in values or not any(value.lower() in SPLITS for value in values):
        return {}
    return {value: SPLITS.get(value.lower(), value) for value in values}


def is_file_name(text: str) -> bool:
    """Whether it ends as a data file's name does, unlike a column's."""
    stem, _, suffix = text.rpartition(".")
    return bool(stem) and _FILLER.fullmatch(suffix.lower()) is not None


def usual_files(beside: str = "") -> list[str]:
    """What to try in a folder that cannot be listed: the classic names, or a file's partners."""
    if beside:
        swaps = {"images": "labels", "image": "label", "data": "labels", "x": "y", "X": "y"}
        partners = (re.sub(rf"(?<![A-Za-z]){a}(?![a-z])", b, beside) for a, b in swaps.items())
        ranks = (re.sub(r"idx\d", f"idx{n}", name) for name in partners for n in (1, 2))
        return [*dict.fromkeys([beside, *ranks, "labels.npy", "mnist-store.json"])]
    stems = [f"{role}{mark}idx{rank}-ubyte" for role, rank in _CLASSIC for mark in "-."]
    classic = [f"{s}-{stem}{gz}" for s in ("train", "t10k") for stem in stems for gz in ("", ".gz")]
    patterns = "x_{}.npy", "y_{}.npy", "{}_images.npy", "{}_labels.npy", "{}.parquet", "{}.csv"
    others = [pattern.format(s) for pattern in patterns for s in ("train", "validation", "test")]
    return [*classic, *others, "images.npy", "labels.npy", "mnist-store.json"]


def is_plain_role(text: str) -> bool:
    """Whether a name such as `y_train` says images or labels, and nothing unfamiliar."""
    name = parse(text)
    return name.role is not None and not name.words


def squashed(words: Iterable[str]) -> str:
    """Words as they compare: `Fashion-MNIST` and `FashionMNIST` are the same."""
    return "".join(filter(str.isalnum, "".join(words).lower()))
