"""The commands for an archive's versions."""

import json
import sys
from argparse import Namespace

from mnist_store._api import diff as _diff
from mnist_store._api.edit import past_of
from mnist_store._api.history import history
from mnist_store._base.errors import MnistStoreError
from mnist_store._base.text import byte_size, counted, printable
from mnist_store._inspect.differences import changed_rows
from mnist_store._storage import atomic

_MOST_DRAWN = 100


def log(arguments: Namespace) -> None:
    """List an archive's versions, newest first."""
    versions, nbytes = list(history(arguments.archive))[::-1], past_of(arguments.archive).nbytes()
    if arguments.json:
        found = [version._asdict() | {"time": version.time.isoformat()} for version in versions]
        print(json.dumps({"versions": found, "past_bytes": nbytes}, indent=2))
        return
    for number, time, message, tags, rows in versions:
        names = ["present"] * (number == versions[0].number) + [f"tag: {tag}" for tag in tags]
        lines = [
            f"version {number} ({', '.join(names)})" if names else f"version {number}",
            f"Date: {time.astimezone():%Y-%m-%d %H:%M:%S %z}",
            f"Rows: {', '.join(f'{split} {count:,}' for split, count in rows.items())}",
            *([""] if message else []),
            *(f"    {line}" for line in message.splitlines()),
        ]
        print(*map(printable, lines), "", sep="\n")
    print(f"The past takes {byte_size(nbytes)} beyond the archive's own room.")
    _tell_of_strays(arguments.archive)


def _tell_of_strays(archive: str) -> None:
    if strays := past_of(archive).strays():
        count = counted(len(strays), "version")
        print(printable(f"{strays[0].parent} also holds {count} of another archive, left alone."))


def diff(arguments: Namespace) -> None:
    """Say which rows differ between two sources. Exits 1 if any do, and 2 on an error."""
    try:
        found = _diff.diff(arguments.old, arguments.new)
    except (MnistStoreError, OSError, ValueError) as error:
        print(f"Error: {printable(error)}", file=sys.stderr)
        sys.exit(2)
    if arguments.json:
        facts = {
            kind: getattr(found, kind) for kind in ("added", "removed", "relabelled", "fields")
        }
        print(
            json.dumps(
                {"differs": bool(found), **facts, "summary": str(found).splitlines()}, indent=2
            )
        )
    else:
        print(found)
    if arguments.output and (shown := list(changed_rows(found, _MOST_DRAWN))):
        from mnist_store._inspect import sheet

        with atomic.staged(arguments.output, lambda: None) as new:
            sheet.of_several(shown[: sheet.MOST_SHOWN]).save(new, "PNG")
    elif arguments.output:
        print("No row was added, removed or relabelled, so nothing is drawn.", file=sys.stderr)
    if found:
        sys.stdout.flush()
        sys.exit(1)


def tag(arguments: Namespace) -> None:
    """Name a version, so that it can be cited and is never pruned."""
    versions = history(arguments.archive)
    versions.tag(version := arguments.version or versions[-1].number, arguments.name)
    print(printable(f"Version {version} is now {arguments.archive}@{arguments.name}"))


def restore(arguments: Namespace) -> None:
    """Make a new version that equals an earlier one."""
    versions = history(arguments.archive)
    versions.restore(arguments.version)
    print(printable(f"Version {versions[-1].number} now equals version {arguments.version}."))


def prune(arguments: Namespace) -> None:
    """Remove earlier versions for good, except tagged ones."""
    versions = history(arguments.archive)
    before = len(versions)
    versions.prune(arguments.keep)
    print(f"Removed {counted(before - len(versions), 'version')}, and kept {len(versions):,}.")
    _tell_of_strays(arguments.archive)
