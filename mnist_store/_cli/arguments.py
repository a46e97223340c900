"""What each command takes."""

import re
from argparse import (
    Action,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import mnist_store
from mnist_store import _kernel
from mnist_store._base.text import printable
from mnist_store._cli import append, commands, versions
from mnist_store._formats.contents import ORDERS
from mnist_store._formats.spec import NAME_PREFIX
from mnist_store._transforms.fits import FITS

Command: TypeAlias = Callable[[Namespace], int | None]
"""It may return an exit status."""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


class _FormatNames:
    """Imports the formats only if the option is given, or its help is shown."""

    def __iter__(self) -> Iterator[str]:
        from mnist_store._formats.registry import FORMATS

        return (format.name for format in FORMATS)


class _Addresses(Action):
    """One address, or one for each split."""

    def __call__(self, parser: ArgumentParser, found: Namespace, text: Any, _: Any = None) -> None:
        split, _, address = text.partition("=")
        # A regular expression may hold an equals sign.
        is_by_split = "=" in text and not text.startswith(NAME_PREFIX)
        earlier = getattr(found, self.dest)
        if earlier is not None and not (is_by_split and isinstance(earlier, dict)):
            parser.error(f"to give --{self.dest} more than once, write each as SPLIT=ADDRESS.")
        value: Any
        if self.dest == "labels" and text.lower() in ("none", "false"):
            value = False
        elif is_by_split:
            value = {**(earlier or {}), split: _column(address)}
        else:
            value = _column(text)
        setattr(found, self.dest, value)


def parse(words: list[str]) -> tuple[Command, Namespace]:
    if not words or words[0] not in _COMMANDS:
        summaries = (f"  {name:<10}{run.__doc__}" for name, (run, _, _) in _COMMANDS.items())
        about = "Look at, convert, edit and check MNIST-style datasets.\n\ncommands:\n"
        top = _parser("", about + "\n".join(summaries), "show catalog:sample 0:4")
        top.usage = "%(prog)s [-h] [--version] COMMAND ..."
        version = f"%(prog)s {mnist_store.__version__} ({_kernel.description()})"
        top.add_argument("--version", action="version", version=version)
        top.parse_known_args(words[:1] or ["--help"])
        top.error(f"there is no command {words[0]!r}. Choose one of {', '.join(_COMMANDS)}.")
    run, add_arguments, example = _COMMANDS[words[0]]
    parser = _parser(words[0], run.__doc__, example)
    add_arguments(parser)
    return run, parser.parse_intermixed_args(words[1:])


def _parser(name: str, about: str | None, example: str) -> ArgumentParser:
    return _Parser(
        f"mnist-store {name}".strip(),
        description=about,
        epilog="Example: " + " ".join(f"mnist-store {name} {example}".split()),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,  # or a new option could break a script that shortens an old one
    )


def _source(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a folder, file, URL or catalog:NAME")
    add = parser.add_argument_group("opening the source").add_argument
    add("--name", help="pick one of several datasets in a folder")
    add("--format", type=str.lower, choices=_FormatNames(), metavar="FORMAT", help="%(choices)s")
    images = "FILE, ARRAY, FILE:ARRAY or a folder of pictures; SPLIT=ADDRESS may be repeated"
    add("--images", action=_Addresses, metavar="ADDRESS", help=images)
    labels = "the same; also a column's number, folder, name:REGEX, or none"
    add("--labels", action=_Addresses, metavar="ADDRESS", help=labels)
    add("--shape", type=_shape, metavar="HxW[xC]", help="one image's shape, for flat rows")
    add("--order", type=str.lower, choices=ORDERS, metavar="ORDER", help=", ".join(ORDERS))
    add("--channels", type=int, metavar="N", help="colour under a 3-D IDX header; pictures: 1 or 3")
    add("--size", type=_size, metavar="HxW", help="resize the images")
    fit = "how the size is reached: stretch, crop, pad, or mnist for handwritten characters"
    add("--fit", type=str.lower, choices=FITS, metavar="FIT", help=fit)
    add("--spec", metavar="FILE", help="a JSON file that says what to read as what")
    skip = "leave out pictures that cannot be read or have no label"
    add("--skip-bad", action="store_true", default=None, help=skip)
    add("--transpose", action="store_true", help="swap rows and columns, as EMNIST's files need")


def _info(parser: ArgumentParser) -> None:
    _source(parser)
    parser.add_argument("--stats", action="store_true", help="read the data: classes, mean, std")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    save = "write the spec beside the data, as mnist-store.json, for every later open to obey"
    parser.add_argument("--save-spec", action="store_true", help=save)


def _show(parser: ArgumentParser) -> None:
    _source(parser)
    add = parser.add_argument
    add("rows", nargs="?", type=_rows, metavar="ROWS", help="7, 0:64 or 3,1,4")
    add("--split", metavar="NAME", help="the split to draw from (default: the first)")
    add("--label", metavar="L", help="only this label or class; ROWS count within it")
    add("--random", type=_count, metavar="N", help="N rows drawn at random, from ROWS if given")
    add("-o", "--output", type=_png, metavar="FILE.png", help="write a sheet instead")


def _browse(parser: ArgumentParser) -> None:
    _source(parser)
    parser.add_argument("--port", type=_count, metavar="N", help="default: any free port")
    parser.add_argument("--model", metavar="NAME", help="a pretrained model for the deep audit")
    parser.add_argument("--edit", action="store_true", help="let the page save marks as a version")


def _audit(parser: ArgumentParser) -> None:
    _source(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with every finding")
    parser.add_argument("--deep", action="store_true", help="near copies, wrong labels, outliers")
    parser.add_argument("--features", metavar="FIELD", help="embeddings to judge labels by")
    parser.add_argument("--model", metavar="NAME", help="a pretrained model, for photographs")


def _convert(parser: ArgumentParser) -> None:
    from mnist_store._api.convert import TARGETS

    _source(parser)
    add = parser.add_argument
    add("destination", metavar="DESTINATION", help="a path or a URL")
    formats = f"{', '.join(TARGETS)}; a suffix implies it"
    add("--to", type=str.lower, choices=TARGETS, metavar="FORMAT", help=formats)
    add("--split", metavar="NAME", help="write only this split")
    add("--rows", type=_rows, help="7, 0:64 or 3,1,4, counted after any shuffle")
    add("--shuffle", type=int, metavar="SEED", help="shuffle the rows")
    add("--overwrite", action="store_true", help="replace an earlier result")
    about = "such as license=CC0; may be repeated; KEY= removes one"
    add(
        "--attribute", type=_attribute, action="append", default=[], metavar="KEY=VALUE", help=about
    )


def _append(parser: ArgumentParser) -> None:
    _archive(parser)
    _source(parser)
    about = "add to this split only (default: each split of SOURCE to its namesake)"
    parser.add_argument("--split", metavar="NAME", help=about)
    parser.add_argument("--new", action="store_true", help="add only images that the archive lacks")
    parser.add_argument("-m", "--message", default="", help="what the new version is to say")


def _archive(parser: ArgumentParser) -> None:
    parser.add_argument("archive", metavar="ARCHIVE", help="a Zarr folder that convert wrote")


def _log(parser: ArgumentParser) -> None:
    _archive(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def _diff(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", help="any source, such as ARCHIVE@1")
    add("new", metavar="NEW", help="the source to compare it with")
    add("--json", action="store_true", help="print JSON, with every row")
    add("-o", "--output", type=_png, metavar="FILE.png", help="draw the changed images too")


def _tag(parser: ArgumentParser) -> None:
    _archive(parser)
    parser.add_argument("version", nargs="?", metavar="VERSION", help="default: the present")
    parser.add_argument("name", metavar="NAME", help="letters, digits and _.+-")
    parser.add_argument("--delete", action="store_true", help="delete the tag, for good")


def _restore(parser: ArgumentParser) -> None:
    _archive(parser)
    parser.add_argument("version", metavar="VERSION", help="a number or a tag")


def _prune(parser: ArgumentParser) -> None:
    _archive(parser)
    about = "how many earlier versions stay, besides tagged ones"
    parser.add_argument("--keep", type=int, required=True, metavar="N", help=about)


def _verify(parser: ArgumentParser) -> None:
    _source(parser)
    parser.add_argument("--against", metavar="OTHER", help="compare every value with this source")
    parser.add_argument("--past", action="store_true", help="check every version of an archive too")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def _fetch(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="leave out to list the catalogue")
    parser.add_argument("--mirror", metavar="URL", help="download from here")


def _cache(parser: ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove what mnist-store put there")


_COMMANDS: dict[str, tuple[Command, Callable[[ArgumentParser], None], str]] = {
    "info": (commands.info, _info, "catalog:sample --stats"),
    "show": (commands.show, _show, "catalog:sample 0:40 --label 7 -o sevens.png"),
    "browse": (commands.browse, _browse, "catalog:sample"),
    "audit": (commands.audit, _audit, "catalog:sample"),
    "convert": (commands.convert, _convert, "catalog:sample sample.zarr"),
    "append": (append.append, _append, "sample.zarr new-pictures --split train"),
    "log": (versions.log, _log, "sample.zarr"),
    "diff": (versions.diff, _diff, "sample.zarr@1 sample.zarr"),
    "tag": (versions.tag, _tag, "sample.zarr 1 paper"),
    "restore": (versions.restore, _restore, "sample.zarr paper"),
    "prune": (versions.prune, _prune, "sample.zarr --keep 5"),
    "verify": (commands.verify, _verify, "sample.zarr --against catalog:sample"),
    "fetch": (commands.fetch, _fetch, "fashion-mnist"),
    "cache": (commands.show_cache, _cache, "--clear"),
}


def _rows(text: str) -> slice | list[int]:
    if re.search(r",0\d\d", text):  # such as 60,000
        raise ArgumentTypeError(f"commas list rows. For one number, write {text.replace(',', '')}.")
    try:
        if ":" not in text:
            return [int(part) for part in text.replace(",", " ").split() or [""]]
        chosen = slice(*(int(part) if part.strip() else None for part in text.split(":")))
        chosen.indices(0)
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"{text!r} does not name rows. Write 7, 0:64 or 3,1,4.") from None
    return chosen


def _attribute(text: str) -> tuple[str, str | None]:
    key, is_pair, value = text.partition("=")
    if not (key.strip() and is_pair):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE, such as license=CC0.")
    return key.strip(), value or None


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,17}", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a whole number, 1 or more.")
    return int(text)


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*0*([1-9]\d{0,3})(?:\s*[xX*, ]\s*0*([1-9]\d{0,3}))?\s*", text)
    if not match:
        raise ArgumentTypeError(f"{text!r} is not a size such as 28x28.")
    return int(match[1]), int(match[2] or match[1])


def _column(text: str) -> str | int:
    return int(text) if re.fullmatch(r"-?\d{1,9}", text) else text


def _shape(text: str) -> tuple[int, ...]:
    sizes = re.split(r"\s*[xX*, ]\s*", text.strip("() ,"))
    if not all(re.fullmatch(r"0*[1-9]\d{0,8}", size) for size in sizes):
        raise ArgumentTypeError(f"{text!r} is not a shape such as 28x28 or 32x32x3.")
    return tuple(map(int, sizes))


def _png(text: str) -> Path:
    if not text.lower().endswith(".png"):
        raise ArgumentTypeError("the sheet is a PNG; end its name with .png.")
    return Path(text).expanduser()
