"""The files by which Zarr is known."""

MARKERS = ("zarr.json", ".zgroup", ".zarray")


def root_in(members: list[str]) -> str | None:
    """Where the root is in a zip of Zarr: at the top, or in the one folder that was zipped."""
    folders = [m.rpartition("/")[0] for m in members if m.rpartition("/")[2] in MARKERS]
    top = min(folders, key=len, default=None)
    return top and f"{top}/"
