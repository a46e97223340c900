"""The commands for an archive's versions."""

import sys
from argparse import Namespace

from mnist_store._base.text import byte_size, counted
from mnist_store._cli.commands import as_json, say
from mnist_store._disk import atomic

_MOST_DRAWN = 100


def log(arguments: Namespace) -> None:
    """List an archive's versions, newest first."""
    from mnist_store._api.edit import past_of
    from mnist_store._api.history import as_version

    past = past_of(arguments.archive)
    versions, nbytes = past.versions()[::-1], past.nbytes()
    if arguments.json:
        found = [
            version._asdict() | {"time": version.time.isoformat(), "stands_alone": alone}
            for version, alone in ((as_version(k), past.stands_alone(k)) for k in versions)
        ]
        print(as_json({"versions": found, "past_bytes": nbytes}))
        return
    for kept in versions:
        number, time, message, tags, rows = as_version(kept)
        names = ["present"] if number == past.number else []
        names += [f"tag: {tag}" for tag in tags]
        say(f"version {number} ({', '.join(names)})" if names else f"version {number}")
        say(f"Date: {time.astimezone():%Y-%m-%d %H:%M:%S %z}")
        say(f"Rows: {', '.join(f'{split} {count:,}' for split, count in rows.items())}")
        if past.stands_alone(kept):
            say("Kept: stands alone")
        elif number != past.number:
            say("Kept: needs files of the present")
        say("")
        if message:
            say(*(f"    {line}" for line in message.splitlines()), "")
    if past.present is None:
        say(f"{arguments.archive} itself is damaged or gone. `mnist-store restore` brings it back.")
    print(f"The past takes {byte_size(nbytes)} beyond the archive's own room.")
    _mention_foreign_versions(arguments.archive)


def _mention_foreign_versions(archive: str) -> None:
    from mnist_store._api.edit import past_of

    past = past_of(archive)
    if count := past.count_foreign_versions():
        where, versions = past.folder.storage.location, counted(count, "version")
        say(f"{where} also holds {versions} of another archive, left alone.")


def diff(arguments: Namespace) -> int:
    """Say which rows differ between two sources. Exits 1 if any do, and 2 on an error."""
    from mnist_store._api import diff as _diff
    from mnist_store._verify.differences import changed_rows

    found = _diff.diff(arguments.old, arguments.new)
    if arguments.json:
        rows = {kind: getattr(found, kind) for kind in ("added", "removed", "relabelled", "fields")}
        print(as_json({"differs": bool(found), **rows, "summary": str(found).splitlines()}))
    else:
        print(found)
    if arguments.output and (shown := list(changed_rows(found, _MOST_DRAWN))):
        from mnist_store._render import sheet

        with atomic.staged(arguments.output, lambda: None) as new:
            sheet.drawn([sheet.Tile(*row) for row in shown[: sheet.MOST_SHOWN]]).save(new, "PNG")
    elif arguments.output:
        print("No row was added, removed or relabelled, so nothing is drawn.", file=sys.stderr)
    return 1 if found else 0


def tag(arguments: Namespace) -> None:
    """Name a version, so that it can be cited and is never pruned."""
    from mnist_store._api.edit import past_of
    from mnist_store._api.history import history

    versions = history(arguments.archive)
    if arguments.delete:
        if arguments.version:
            raise ValueError("--delete takes only the tag's name, and no version.")
        versions.untag(arguments.name)
        say(f"Deleted the tag {arguments.name}. Its version stays until you prune it.")
        return
    version = arguments.version or past_of(arguments.archive).number
    if not version:
        raise ValueError(
            f"{arguments.archive} itself is damaged or gone. Name the version to tag, which "
            "`mnist-store log` lists."
        )
    versions.tag(version, arguments.name)
    say(f"Version {version} is now {arguments.archive}@{arguments.name}")


def restore(arguments: Namespace) -> None:
    """Make a new version that equals an earlier one."""
    from mnist_store._api.history import history

    versions = history(arguments.archive)
    versions.restore(arguments.version)
    say(f"Version {versions[-1].number} now equals version {arguments.version}.")


def prune(arguments: Namespace) -> None:
    """Remove earlier versions for good, except tagged ones."""
    from mnist_store._api.history import history

    versions = history(arguments.archive)
    before = len(versions)
    versions.prune(arguments.keep)
    print(f"Removed {counted(before - len(versions), 'version')}, and kept {len(versions):,}.")
    _mention_foreign_versions(arguments.archive)
