"""Which of a source's datasets is meant."""

from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum, auto

from mnist_store._base.advice import Advice, ChoiceError, advice
from mnist_store._base.errors import DatasetNotFoundError, MnistStoreError
from mnist_store._base.text import listed
from mnist_store._discovery import choose
from mnist_store._discovery.attempt import Attempt, attempted, is_affordable
from mnist_store._discovery.belonging import best
from mnist_store._discovery.choose import Candidate
from mnist_store._discovery.images import looks_like_pictures
from mnist_store._discovery.source import Source, named_files
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import Asked
from mnist_store._table.table import LABELS

# So many pictures in one folder are no longer a few plots.
_MANY = 20


class Likelihood(IntEnum):
    NOT_DATA = auto()
    UNLIKELY = auto()
    FAILING = auto()
    LIKELY = auto()
    UNTRIED = auto()
    SURE = auto()


class Search:
    def __init__(self, source: Source, asked: Asked) -> None:
        self.source, self.asked = source, asked
        self.candidates = [] if source.file else choose.candidates(source.listing.files)
        self.attempts: dict[Candidate, Attempt] = {}

    def attempt(self, candidate: Candidate) -> Attempt:
        if candidate not in self.attempts:
            self.attempts[candidate] = attempted(candidate, self.asked, self.source.path)
        return self.attempts[candidate]

    def chosen(self) -> Candidate:
        source, asked = self.source, self.asked
        if source.file is not None and asked.name and not source.file.head:
            raise DatasetNotFoundError(
                f"name= (--name) picks among the datasets of a folder, and {source.path} is one. "
                "Leave it out, and give the path of the one that you want."
            )
        named = [f for f in named_files(source, asked.images, asked) if f.kind.may_be_images]
        if named := named or ([source.file] if source.file else []):
            candidate = choose.around(named, source.listing.files)
        else:
            candidate = self._best_of(self._called())
        tables = [f for f in named_files(source, asked.labels, asked) if f not in candidate.files]
        candidate = replace(candidate, sides=(*candidate.sides, *tables))
        if source.file and not asked.images and self._is_stranger(source.file, candidate):
            return Candidate((source.file,), tuple(tables), is_named=True)
        return candidate

    def _is_stranger(self, file: File, candidate: Candidate) -> bool:
        """Whether a table was taken to describe the images beside it, and does not."""
        if file.kind is not Kind.NOTES or file in candidate.anchors:
            return False
        attempt = self.attempt(candidate)
        return attempt.error is None and file not in attempt.plan.describers()

    def _called(self) -> list[Candidate]:
        """Those that `format=` and `name=` leave."""
        name, format, root = self.asked.name, self.asked.format, self.source.path
        found = [c for c in self.candidates if format in (None, c.anchors[0].format.name)]
        if not found:
            raise self._nothing_found()
        if called := found if name is None else choose.called(name, found, root):
            return called
        titles = listed(dict.fromkeys(candidate.title(root) for candidate in found), 30)
        raise DatasetNotFoundError(f"{root} has no dataset named {name!r}. It has {titles}.")

    def _best_of(self, found: list[Candidate]) -> Candidate:
        """The likeliest, and of those the nearest to the top. The format only breaks ties."""
        if len(found) > 1:
            found = best(found, self.likelihood)
            found = best(found, lambda c: (not c.anchors[0].members, -len(c.name.place)))
            found = best(found, lambda c: (self._is_labelled(c) is not False, -c.tier))
        root, first = self.source.path, found[0]
        if len(found) > 1:
            titles = sorted(candidate.title(root) for candidate in found)
            raise ChoiceError(
                f"{root} holds several datasets: {listed(titles, 30)}.",
                *(advice(f"For {title!r}", name=title) for title in titles[:2]),
                *self.as_classes(),
            )
        if not (self.asked.picks_a_dataset or first.name.is_telling):
            self._check_no_better(first)
        return first

    def _check_no_better(self, candidate: Candidate) -> None:
        """A few figures are no dataset, least of all beside data that we cannot read."""
        if (likelihood := self.likelihood(candidate)) >= Likelihood.UNTRIED:
            return
        for unread in self.source.listing.unread:
            if unread.error and unread.name.split:
                raise unread.error
        if likelihood is Likelihood.NOT_DATA and not self.attempt(candidate).error:
            first = candidate.anchors[0]
            raise ChoiceError(
                f"{self.source.path} holds no dataset: {(first.members or [first])[0]} is named "
                "as a figure or a model's output is.",
                advice("To open it all the same", format=first.format.name),
            )

    def likelihood(self, candidate: Candidate) -> Likelihood:
        first, name = candidate.anchors[0], candidate.name
        if not choose.is_anchor(first):
            return Likelihood.UNLIKELY
        if name.is_byproduct:
            if not self._is_labelled(candidate):
                return Likelihood.NOT_DATA
            return Likelihood.UNLIKELY if first.members else Likelihood.SURE
        if name.is_telling or self._is_labelled(candidate):
            return Likelihood.SURE
        if not is_affordable(candidate.anchors):
            return Likelihood.UNTRIED
        if (attempt := self.attempt(candidate)).error:
            return Likelihood.FAILING
        if first.members:
            return Likelihood.SURE if len(first.members) >= _MANY else Likelihood.UNLIKELY
        pictures = next(iter(attempt.plan.splits.values())).images.offer
        if pictures.name.is_telling:
            return Likelihood.SURE
        is_likely = looks_like_pictures(pictures.rows.shape)
        return Likelihood.LIKELY if is_likely else Likelihood.UNLIKELY

    def _is_labelled(self, candidate: Candidate) -> bool | None:
        """`None` if that cannot be told, for the cost or for an error."""
        if not is_affordable(candidate.anchors) or (attempt := self.attempt(candidate)).error:
            return None
        found = (split.labels.offer for split in attempt.plan.splits.values() if split.labels)
        return any(o.name.role == LABELS or not candidate.anchors[0].members for o in found)

    def as_classes(self) -> Iterator[Advice]:
        anchors = (file for candidate in self.candidates for file in candidate.anchors)
        if sum(file.kind is Kind.ARRAY and not file.name.role for file in anchors) > 1:
            yield advice("If each file is one class", format="class-files")

    def _nothing_found(self) -> MnistStoreError:
        entry, path = self.source.entry, self.source.path
        for unread in self.source.listing.unread:
            if isinstance(unread.error, MnistStoreError):
                return unread.error
        if self.source.listing.is_guessed:
            entry.check_allowed()
            return DatasetNotFoundError(
                f"{path} is neither a file, a Zarr archive, nor a folder that lists any data or "
                "has it under the usual names. Check the address."
            )
        present = entry.members() if entry.is_file() else [c[0] for c in entry.children(bool)]
        return DatasetNotFoundError(
            f"{path} holds no {self.asked.format or 'data'} files: "
            f"{'it has ' + listed(present, 6) if present else 'it is empty'}. "
            "Check the path, or get a dataset with fetch()."
        )
