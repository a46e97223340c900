"""Converting to a folder. Over an archive that has a past, that makes its next version."""

from pathlib import Path

from mnist_store._archive import publication
from mnist_store._archive.writer import Conversion
from mnist_store._base.errors import FormatError
from mnist_store._base.progress import Advance
from mnist_store._disk import atomic
from mnist_store._versions.layout import SUFFIX
from mnist_store._versions.writer import Writer


def to_folder(
    job: Conversion, path: Path, overwrite: bool, sources: list[str], advance: Advance
) -> None:
    def check() -> None:
        if path.parent.name.endswith(SUFFIX) and path.exists():
            raise FileExistsError(f"{path} is a part of a past, which is never replaced.")
        publication.check_folder(job, path, overwrite, sources)

    def finish(new: Path, destination: Path) -> None:
        if writer:
            writer.publish(root)
        else:
            atomic.publish(new, destination)

    with atomic.staged(path, check, resume=job.is_resumable, finish=finish) as new:
        if writer := _writer_if_versioned(path.resolve(), new):
            job.record = writer.next_record("Overwrite")
        if new.is_file():
            new.unlink()
        new.mkdir(exist_ok=True)
        root = job.write(job.folder_at(new), advance)


def _writer_if_versioned(archive: Path, new: Path) -> Writer | None:
    if not archive.exists():
        return None
    try:
        writer = Writer(archive, new)
    except FormatError:  # whatever has no manifest that we can read may be overwritten
        return None
    return writer if writer.past.present and writer.past.exists else None
