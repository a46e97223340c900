"""Saves a spec beside its data, where every later opening obeys it."""

from pathlib import Path

from mnist_store._discovery.source import located
from mnist_store._disk import atomic
from mnist_store._disk.paths import PathLike, absolute, is_url
from mnist_store._formats import sidecar
from mnist_store._formats import spec as specs
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.spec import Spec

_KEEP_IT_YOURSELF = "Keep the spec of `info --json` in a file of your own, and pass that as --spec."


def save_spec(spec: Spec, source: PathLike) -> Path:
    """Returns the path of the file."""
    if not spec.splits:
        raise ValueError(f"{source} has no images, and so no spec.")
    if is_url(source) or not Path(absolute(source)).exists():
        raise ValueError(f"a spec is saved only beside data on this machine. {_KEEP_IT_YOURSELF}")
    found = located(source, OpenOptions(spec=spec))
    folder = Path(found.listing.root.location)
    if not folder.is_dir() or (found.file is not None and not found.file.head):
        raise ValueError(
            f"a spec is not saved into {found.path}. {_KEEP_IT_YOURSELF} Or save the spec of "
            "the folder around it."
        )
    path = folder / sidecar.NAME
    if found.file is not None and path.exists():
        raise FileExistsError(
            f"{path} exists, and may describe other files too. Remove it, or save the spec of "
            "the whole folder."
        )
    specs.parse(spec.as_json(), f"the spec for {path}")  # which refuses a file from elsewhere
    with atomic.staged(path, lambda: None) as new:
        new.write_bytes(sidecar.as_bytes(spec))
    return path
