"""A candidate's plan, or why it has none."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mnist_store._base.advice import ChoiceError
from mnist_store._base.errors import DatasetNotFoundError, MnistStoreError
from mnist_store._base.text import listed
from mnist_store._discovery import labels, offers, twins
from mnist_store._discovery.choose import Candidate
from mnist_store._discovery.failures import without_frames
from mnist_store._discovery.offers import Stock
from mnist_store._discovery.plan import Plan, gather_splits
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import Asked
from mnist_store._rows.base import Rows
from mnist_store._rows.deferred import chosen_rows
from mnist_store._table.table import LABELS

# Files that must be parsed to be listed are parsed on trial only up to this size.
_TRIAL_BYTES = 32 * 2**20


class LabelsOnlyError(DatasetNotFoundError):
    """There are labels but no images. `info` can still describe the labels."""

    labels: dict[str, Rows]
    """By split."""


@dataclass
class Attempt:
    candidate: Candidate
    stock: Stock = field(default_factory=Stock)
    plan: Plan = field(default_factory=Plan)
    error: Exception | None = None
    spares: list[tuple[File, File]] = field(default_factory=list)
    """Each packed or broken file that has a plainer namesake, and that namesake."""


def is_affordable(files: Iterable[File]) -> bool:
    parsed = (file for file in files if not (file.format.is_lazy or file.problem))
    return sum(m.entry.size() for file in parsed for m in file.members or [file]) <= _TRIAL_BYTES


def attempted(candidate: Candidate, asked: Asked, path: str) -> Attempt:
    attempt = Attempt(candidate)
    stock, plan = attempt.stock, attempt.plan
    try:
        attempt.spares = twins.spares(candidate.files)
        offers.collect(stock, candidate.without({spare for spare, _ in attempt.spares}), asked)
        labels.complete(plan, gather_splits(stock.offers, plan), stock.offers, asked)
        _check_failures(stock, plan, asked)
        if not plan.splits:
            raise _no_images_error(stock, path)
    except MnistStoreError as error:
        attempt.error = without_frames(error)
    return attempt


def _check_failures(stock: Stock, plan: Plan, asked: Asked) -> None:
    """A plan is not to go without labels that may lie in a file that has failed."""
    wants_labels = asked.labels is None and plan.is_unlabelled
    for file, error in stock.failures.items():
        is_for_training = file.name.split != "test" and not file.name.is_byproduct
        if not plan.splits or (wants_labels and file.kind is Kind.SIDE and is_for_training):
            raise error


def _no_images_error(stock: Stock, path: str) -> MnistStoreError:
    is_one_vector = len(stock.offers) == 1 and len(stock.offers[0].rows.shape) == 1
    found = [offer for offer in stock.offers if offer.name.role == LABELS or is_one_vector]
    if not found:
        unread = [item for contents in stock.claims.values() for item in contents.unread.items()]
        return ChoiceError(
            f"{path} has no images. If it describes pictures, open the folder that holds both."
            + "".join(f" {key!r} is not read: {why}." for key, why in unread[:3])
        )
    error = LabelsOnlyError(
        f"{path} has labels but no images: {listed(offer.where for offer in found)}. Open the "
        "folder that holds the images too, or read labels alone with open_idx() or "
        "`mnist-store info`."
    )
    error.labels = {offer.name.split or "train": chosen_rows(offer.rows) for offer in found}
    return error
