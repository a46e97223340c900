"""Which folders of pictures are splits, and which lie beside the dataset."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from mnist_store._base.advice import Advice, ChoiceError, advice, notice
from mnist_store._base.text import listed
from mnist_store._discovery import excuses
from mnist_store._discovery.layouts.folder_tree import Node
from mnist_store._discovery.layouts.guess import Guess
from mnist_store._formats import names
from mnist_store._formats import spec as specs
from mnist_store._formats.pictures.folders import PictureFolder
from mnist_store._formats.spec import Parts


@dataclass
class SplitFolder:
    name: str
    images: Parts
    is_named: bool = True
    """Whether a folder or the caller says which split it is. If not, a table may."""


@dataclass
class FolderSearch:
    """Finds the splits in a tree. What it passes over goes into the spec's `ignored`."""

    source: str
    guess: Guess
    known: Collection[str] = ()
    """The folders that our own description calls splits."""
    splits: list[SplitFolder] = field(default_factory=list)

    def run(self, root: Node) -> list[SplitFolder]:
        root = self._dataset_in(root)
        named = self._split_names(root)
        others = [child for child in root.children.values() if child not in named]
        if not named or _are_all_classes(named, others):
            return [SplitFolder("train", self._without_strays(root), is_named=False)]
        for node, name in named.items():
            self.splits.append(SplitFolder(name, self._without_strays(node)))
        if "train" not in named.values() and (train := self._unnamed_train(root, others)):
            self.splits.insert(0, train)
        else:
            for node in others:
                self._add_beside_splits(node, list(named))
        return self.splits

    def _split_names(self, parent: Node) -> dict[Node, str]:
        """Of `train` and `train_noisy`, the first is "train" and the other keeps its name."""
        named: dict[Node, str] = {}
        for node in sorted(parent.children.values(), key=lambda node: (len(node.name), node.name)):
            name = names.parse(re.sub(r"\d+$", "", node.name))
            split = node.name if node.name in self.known else name.split
            if split and name.part is not None and not node.children:
                continue  # `train_part_1` and `train_part_2` are one split
            if split:
                named[node] = node.name if split in named.values() else split
        return named

    def _dataset_in(self, node: Node) -> Node:
        """The folder that holds the splits, or else the classes."""
        holders = self._holders_of_splits(node)
        if len(holders) > 1:
            largest = max(holders, key=lambda holder: holder.count)
            if largest.count < 0.9 * sum(holder.count for holder in holders):
                raise self._several_holders_error(node, holders)
            holders = [largest]
        if holders and 2 * holders[0].count > node.count:
            return holders[0]
        for holder in holders:
            self._pass_over(holder, node)
        return node

    def _holders_of_splits(self, node: Node) -> list[Node]:
        named = self._split_names(node)
        others = [child for child in node.children.values() if child not in named]
        if named and not _are_all_classes(named, others):
            return [node]
        return [holder for child in others for holder in self._holders_of_splits(child)]

    def _several_holders_error(self, root: Node, holders: list[Node]) -> ChoiceError:
        calls = [advice(f"For {node.address!r}", images=node.address) for node in holders[:8]]
        parents = {node.address.rpartition("/")[0] for node in holders}
        splits = {name: n.name for node in holders for n, name in self._split_names(node).items()}
        if len(parents) == 1:
            prefix = f"{parents.pop()}/".removeprefix("/")
            images = {name: f"{prefix}*/{folder}" for name, folder in splits.items()}
            calls.append(advice("If they are classes", images=images, labels=specs.TOP_FOLDER))
        folders = listed(node.address for node in holders)
        return ChoiceError(f"{self.source} has split folders below each of {folders}.", *calls)

    def _unnamed_train(self, root: Node, others: list[Node]) -> SplitFolder | None:
        """Beside `test`, the rest is for training: `images`, another folder, or class folders."""
        others = [node for node in others if not (_is_rarer_split(node) or _is_stray(node))]
        if not others and root.own_count <= excuses.FEW_PICTURES:
            return None
        sole = others[0] if len(others) == 1 else None
        for node in list(root.children.values()):
            if _is_rarer_split(node):
                self.splits.append(SplitFolder(node.name, self._without_strays(node)))
            elif _is_stray(node) and not self._split_names(root).get(node):
                self._pass_over(node, root)
        images = self._without_strays(sole) if sole else (root.as_address,)
        if not (sole and names.is_plain_role(sole.name)):
            where = repr(sole.address) if sole else "the other folders"
            text = f"In {self.source}, no word names a split for {where}, which is read as 'train'."
            given = {"train": images[0]} | {split.name: split.images[0] for split in self.splits}
            self.guess.notices.append(notice(text, advice("To confirm that", images=given)))
        return SplitFolder("train", images, is_named=False)

    def _add_beside_splits(self, node: Node, splits: list[Node]) -> None:
        """A folder with no usual word is a split only if it has the classes of the others."""
        classes = {name for split in splits for name in split.children}
        if _is_rarer_split(node):
            self.splits.append(SplitFolder(node.name, self._without_strays(node)))
        elif node.children and node.children.keys() <= classes:
            self.splits.append(SplitFolder(node.name, self._without_strays(node)))
            text = f"{self.source}/{node.address} is read as a split, though no word says so."
            given = {split.name: split.images[0] for split in self.splits}
            self.guess.notices.append(notice(text, advice("To confirm that", images=given)))
        else:
            call = advice("To open those", images=node.address)
            self.guess.reasons[node.address] = notice("They lie in no split's folder.", call)

    def _without_strays(self, node: Node) -> Parts:
        """The address of a split's pictures, inside any lone folders around its classes."""
        while True:
            if self.guess.reader.options.labels != specs.FOLDER:
                for stray in _strays_among(node):
                    self._pass_over(stray, node)
            inner = next(iter(node.children.values())) if len(node.children) == 1 else None
            if inner is None or node.own_count > excuses.FEW_PICTURES:
                return (node.as_address,)
            is_sole_class = inner.own_count > excuses.FEW_PICTURES or not inner.children
            if is_sole_class and not 0 < node.own_count < inner.count / 4:
                return (node.as_address,)
            node = inner

    def _pass_over(self, node: Node, parent: Node) -> None:
        parent.remove(node)
        self.guess.spec.ignored.append(node.address)
        calls: list[Advice] = [advice("To open those", images=node.address)]
        if not node.children:
            calls.append(advice("If they are a class", labels=specs.FOLDER))
        self.guess.reasons[node.address] = notice("They are unlike the other pictures.", *calls)


def _is_rarer_split(node: Node) -> bool:
    return node.name.lower() in names.RARER_SPLITS


def _is_stray(node: Node) -> bool:
    """Whether both its name and its content say that it holds figures."""
    return names.parse(node.name).is_byproduct and excuses.are_figures(_folders_of(node))


def _folders_of(node: Node) -> list[PictureFolder]:
    return [inner.folder for inner in node.walk() if inner.folder]


def _are_all_classes(named: dict[Node, str], others: list[Node]) -> bool:
    """`train` can be a class, beside `car` and `plane`, and so can `test_tube`."""
    words = [node.name.lower() for node in named if node.name.lower() in names.SPLITS]
    is_flat = not any(node.children for node in named)
    return is_flat and len(others) > 1 and set(words) <= {"train"}


def _strays_among(parent: Node) -> list[Node]:
    """Would-be classes that are unlike their siblings, by two signs: one alone may be chance."""
    nodes = list(parent.children.values())
    if len(nodes) < 2:
        return []
    deep = [node for node in nodes if len(node.children) > 1 and not node.own_count]
    beside = [node for node in nodes if node not in deep]
    if len(deep) == 1 and all(_is_stray(node) or _differs(node, deep) for node in beside):
        has_most_pictures = 2 * deep[0].count > parent.count
        return beside if has_most_pictures else []
    suspects = [node for node in nodes if names.parse(node.name).is_byproduct]
    rest = [node for node in nodes if node not in suspects]
    return [node for node in suspects if rest and _differs(node, rest)]


def _differs(node: Node, siblings: list[Node]) -> bool:
    """Whether its pictures have another size than those of its siblings, which agree."""
    sizes = Counter(sibling.appearance and sibling.appearance.size for sibling in siblings[:8])
    if len(sizes) > 1:
        return excuses.are_plots(_folders_of(node))
    return node.appearance is not None and node.appearance.size not in sizes
