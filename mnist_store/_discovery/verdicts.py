"""The account of a dataset's own arrays. What is ignored is all, less what the plan uses."""

from collections.abc import Iterator

from mnist_store._base.advice import Doubt, advice, doubt
from mnist_store._base.text import counted, listed
from mnist_store._discovery.account import (
    IGNORED,
    TWIN,
    UNRELATED,
    USED,
    Account,
    Line,
    Use,
    file_line,
    line_of,
)
from mnist_store._discovery.failures import as_reason
from mnist_store._discovery.labels import may_be_labels
from mnist_store._discovery.offers import Offer, Stock
from mnist_store._discovery.plan import Plan
from mnist_store._formats import names
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import Asked
from mnist_store._table.table import IMAGES, LABELS

_NO_LABELS = advice("If there are none", labels=False)


def enter(stock: Stock, plan: Plan, asked: Asked, account: Account) -> None:
    verdicts = _verdicts(plan, account)
    explained = ((key, why) for key, why in plan.reasons.items() if isinstance(key, Offer))
    reasons = {part: why for offer, why in explained for part in offer.originals()}
    unused = []
    for offer in stock.offered:
        if offer in verdicts:
            account.lines.append(line_of(offer, *verdicts[offer]))
            account.doubts += offer.contents.doubts.get(offer.key, ())
        else:
            why = reasons.get(offer) or plan.reasons.get(offer.file) or _why(offer, plan, account)
            unused.append(line_of(offer, IGNORED if _is_missed(offer) else UNRELATED, why))
    used_files = {offer.file for offer, (verdict, _) in verdicts.items() if verdict == USED}
    for file, contents in stock.claims.items():
        if file in used_files:
            account.doubts += contents.doubts.get("", ()) if "" not in contents.arrays else ()
            _enter_sources(file, stock, plan, account)
    account.pass_over([*unused, *_unread(stock, plan)])
    account.doubts += (*stock.doubts, *plan.doubts)
    if asked.labels is not False:
        account.doubts += _missing_labels(plan, asked)


def _verdicts(plan: Plan, account: Account) -> dict[Offer, tuple[str, Doubt]]:
    uses: dict[Offer, list[str]] = {}
    for name, split in plan.splits.items():
        chosen = {IMAGES: split.images, LABELS: split.labels, **split.fields}
        for title, offer in ((title, column.offer) for title, column in chosen.items() if column):
            role = title if title in (IMAGES, LABELS) else f"field {title}"
            uses.setdefault(offer, []).append(f"{name} {role}")
            use = Use(str(offer.file), offer.key, offer.file.format.name, name, title)
            account.uses.append(use)
    found = dict.fromkeys(plan.served, (USED, doubt("to match rows, or for names")))
    found |= {spare: (TWIN, doubt(used.address)) for spare, used in plan.twins}
    found |= {offer: (USED, doubt(", ".join(roles))) for offer, roles in uses.items()}
    return {part: verdict for offer, verdict in found.items() for part in offer.originals()}


def _unread(stock: Stock, plan: Plan) -> Iterator[Line]:
    for file, contents in stock.claims.items():
        for key, why in contents.unread.items():
            verdict = UNRELATED if names.parse(key).is_byproduct else IGNORED
            line = file_line(file, verdict, doubt(f"I{why[1:]}."))
            yield line._replace(where=f"{file}:{key}", address=f"{file.address}:{key}")
    are_files = any(split.images.offer.contents.members for split in plan.splits.values())
    for file, error in stock.failures.items():
        is_aside = file.name.is_byproduct and not file.name.is_metadata
        is_data = file.kind is not Kind.NOTES and not is_aside
        may_describe_them = are_files and file.entry.name.endswith("sv")
        verdict = IGNORED if is_data or may_describe_them else UNRELATED
        yield file_line(file, verdict, as_reason(file, error))


def _enter_sources(file: File, stock: Stock, plan: Plan, account: Account) -> None:
    """Of a file that is many, those that no row comes from are ignored."""
    kept: list[str] = []
    for offer, places in (split.images for split in plan.splits.values()):
        members = offer.contents.members.get(offer.key, []) if offer.file is file else []
        kept += members if places is None or not members else [members[n] for n in places]
    account.sources += kept or map(str, file.members or [file])
    if not kept:
        return
    offered = {member for found in stock.claims[file].members.values() for member in found}
    account.ignored += sorted(offered.difference(kept))  # the plan has said why
    loose = [
        file_line(member, IGNORED, doubt("They lie in no split's folder."))
        for member in file.members
        if str(member) not in offered and not names.parse(member.address).is_byproduct
    ]
    if len(loose) > 2:  # one or two are a cover picture or a plot
        account.pass_over(loose)


def _is_missed(offer: Offer) -> bool:
    is_scalar = offer.rows.shape in ((1,), (1, 1))
    lists_numbers = names.parse(offer.title).is_class_list and not offer.rows.is_text
    if is_scalar or lists_numbers or offer.contents.members:
        return False
    is_aside = offer.file.kind is Kind.NOTES or offer.name.is_byproduct
    return offer.name.role == LABELS or not is_aside


def _why(offer: Offer, plan: Plan, account: Account) -> Doubt:
    split = offer.name.split
    if offer.name.role == LABELS and split and split not in plan.splits:
        account.fault(f"The {split!r} split is left out: {offer.where} has no images beside it.")
        return doubt(account.faults[-1])
    text = f"Its {counted(len(offer.rows), 'row')} match no split's images"
    if offer.rows.is_text:
        return doubt(f"{text}, and do not name each label from 0.")
    calls = [advice("To read it as images", images=offer.address)] if offer.rows.shape[1:] else []
    return doubt(f"{text}.", *calls)


def _missing_labels(plan: Plan, asked: Asked) -> Iterator[Doubt]:
    labelled = sorted(name for name, split in plan.splits.items() if split.labels)
    for name, split in (item for item in plan.splits.items() if item[0] not in labelled):
        file = split.images.offer.file
        likely = [column.offer for column in split.fields.values() if may_be_labels(column)]
        if likely := [o for o in likely if not (o.contents.is_as_written and o.file is file)]:
            call = advice("For the first", labels=_for_split(likely[0], name, plan))
            if likely[0].rows.shape[1:] == split.images.offer.rows.shape[1:]:
                call = advice("If each is one class", format="class-files")
            others = listed(offer.title for offer in likely)
            text = f"{file} gives the {name!r} split no labels, but it has {others}."
            yield doubt(text, call, _NO_LABELS)
        elif name == "train" and labelled and asked.labels is None:
            yield doubt(
                f"Beside {file}, {listed(labelled)} has labels and 'train' has none. If they are "
                "missing, fetch them."
            )
    for file in dict.fromkeys(offer.file for offer in plan.served if not labelled):
        if file.name.role == LABELS:
            yield doubt(f"{file} names the images, but gives no labels.", _NO_LABELS)


def _for_split(offer: Offer, name: str, plan: Plan) -> object:
    """As `labels=` must name it, so that the other splits keep theirs."""
    others = {key: split.labels.offer for key, split in plan.splits.items() if split.labels}
    if any(labels.is_chosen for labels in others.values()):
        return {key: labels.address for key, labels in (others | {name: offer}).items()}
    is_elsewhere = offer.file is not plan.splits[name].images.offer.file
    return offer.address if is_elsewhere and offer.key else offer.title
