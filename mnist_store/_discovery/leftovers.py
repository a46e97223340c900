"""The account of a source's files that are not of the dataset that was opened."""

import os
from collections.abc import Iterator

from mnist_store._base.advice import ChoiceError, Doubt, advice, doubt
from mnist_store._base.errors import CorruptDataError, FormatError
from mnist_store._discovery import twins
from mnist_store._discovery.account import IGNORED, TWIN, UNRELATED, Account, Line, file_line
from mnist_store._discovery.attempt import Attempt
from mnist_store._discovery.choose import Candidate
from mnist_store._discovery.failures import as_reason
from mnist_store._discovery.search import Likelihood, Search
from mnist_store._discovery.source import named_files
from mnist_store._formats import names
from mnist_store._formats.base import File, Kind
from mnist_store._table.table import LABELS

_UNREAD_LABELS = doubt(
    "Labels in this form are not read. Give them to with_labels(), for pictures in the order of "
    "fields['path'].",
    advice("To go without", labels=False),
)


def enter(search: Search, attempt: Attempt, account: Account) -> None:
    source, asked, listing = search.source, search.asked, search.source.listing
    _enter_spares(attempt, account)
    lacks_labels = any(split.labels is None for split in attempt.plan.splits.values())
    if listing.is_guessed and lacks_labels and asked.labels is None:
        text = (
            f"{listing.root} cannot be listed, and no labels were found under the usual names. "
            "Give their URL as labels= (--labels)."
        )
        account.doubts.append(doubt(text, advice("If there are none", labels=False)))
    if source.file is not None:
        if asked.name and names.squashed([asked.name]) not in names.squashed([source.path]):
            text = (
                f"name= (--name) picks among the datasets of a folder, and is ignored for "
                f"{source.path}. Within a file, name the arrays with images= and labels=."
            )
            account.doubts.append(doubt(text))
        return
    for fault in listing.faults:
        account.fault(fault)
    for spare, used in listing.twins:
        account.lines.append(Line(spare, os.path.basename(spare), None, TWIN, doubt(used)))
    is_by_choice = asked.picks_a_dataset or bool(named_files(source, asked.images, asked))
    taken = set(attempt.candidate.files)
    for candidate in search.candidates:
        if rest := [file for file in candidate.files if file not in taken]:
            taken.update(rest)
            account.pass_over(_other_dataset(candidate, rest, search, attempt), is_by_choice)
    loose = [
        file_line(file, IGNORED, doubt("It belongs to no images here."))
        for file in listing.files
        if not (file in taken or file.kind in (Kind.NOTES, Kind.NOTHING) or file.name.is_result)
    ]
    account.pass_over([*loose, *_unread(search, attempt)], is_by_choice)


def _enter_spares(attempt: Attempt, account: Account) -> None:
    for spare, used in attempt.spares:
        if spare.entry.is_far and not spare.problem:
            why = doubt(f"It is not fetched, as {used.address} needs no unpacking.")
            account.lines.append(file_line(spare, UNRELATED, why))
        elif (difference := twins.difference(used, spare)) is None:
            account.lines.append(file_line(spare, TWIN, doubt(used.address)))
        elif isinstance(difference, ChoiceError):
            raise FormatError(str(difference))
        else:
            account.fault(f"Passed over {spare}. {as_reason(spare, difference)}")
            account.pass_over([file_line(spare, IGNORED, doubt(account.faults[-1]))])


def _other_dataset(
    candidate: Candidate, files: list[File], search: Search, chosen: Attempt
) -> list[Line]:
    used = {file.entry.name: file for file in chosen.stock.claims if file.head}
    if all(f.entry.name in used and twins.are_copies(used[f.entry.name], f) for f in files):
        return [file_line(file, TWIN, doubt(used[file.entry.name].address)) for file in files]
    least = Likelihood.UNLIKELY if candidate.anchors[0].members else Likelihood.NOT_DATA
    verdict = IGNORED if search.likelihood(candidate) > least else UNRELATED
    text, calls = _why_not(candidate, search)
    reason = doubt(text, *calls, *search.as_classes())
    return [file_line(m, verdict, reason) for file in files for m in file.members or [file]]


def _why_not(candidate: Candidate, search: Search) -> Doubt:
    first, root = candidate.anchors[0], search.source.path
    error = search.attempts[candidate].error if candidate in search.attempts else first.problem
    if isinstance(error, FormatError | CorruptDataError) and not isinstance(error, ChoiceError):
        return as_reason(first, error)
    title = candidate.title(root)
    if [other.title(root) for other in search.candidates].count(title) == 1 and not first.members:
        return doubt("That is another dataset.", advice("For it", name=title))
    name = {"name": title} if candidate.name.stem and not first.members else {}
    return doubt("That is in another format.", advice("For it", format=first.format.name, **name))


def _unread(search: Search, attempt: Attempt) -> Iterator[Line]:
    listing = search.source.listing
    wants_labels = search.asked.labels is None and attempt.plan.is_unlabelled
    members = (m for file in attempt.candidate.anchors for m in file.members if wants_labels)
    stems = {os.path.splitext(str(member))[0] for member in members}
    for where, name, error in listing.unread:
        address = os.path.relpath(where, search.source.path).replace(os.sep, "/")
        is_beside_picture = os.path.splitext(where)[0] in stems
        if error is not None:
            text = str(error) if str(error) in listing.faults else as_reason(where, error).text
            yield Line(where, address, None, IGNORED, doubt(text))
        elif wants_labels and (name.role == LABELS or name.is_annotations or is_beside_picture):
            yield Line(where, address, None, IGNORED, _UNREAD_LABELS)
