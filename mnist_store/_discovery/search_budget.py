"""Limits a scan, so that opening a large folder by mistake ends soon."""

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_DATA_FILES
from mnist_store._discovery.listing import Directory
from mnist_store._formats.base import File
from mnist_store._storage.entry import Entry


class SearchBudget:
    """Too many files beside a dataset are an error. Too many below one are passed over."""

    def __init__(self, depth: int, is_thorough: bool) -> None:
        self.is_thorough = is_thorough
        """Whether the dataset that is meant may lie anywhere, even below another."""
        self._dataset_depth = depth + 1
        """Of the dataset that is nearest to the top, so far."""
        self._files_examined = 0
        self._children_below = 0

    @property
    def has_too_many_files(self) -> bool:
        return self._files_examined > MAX_DATA_FILES

    def note_found(self, file: File) -> None:
        if file.kind.may_be_images and file.name.is_telling and not file.name.is_byproduct:
            self._dataset_depth = min(self._dataset_depth, len(file.name.place))

    def is_below_a_dataset(self, directory: Directory) -> bool:
        return not self.is_thorough and len(directory.name.place) > self._dataset_depth

    def check_may_search(self, directory: Directory) -> None:
        if self.is_below_a_dataset(directory) and self._children_below > MAX_DATA_FILES:
            raise FormatError(f"{directory.entry} was not searched: open it by its path.")

    def count_children(self, directory: Directory, count: int) -> None:
        if self.is_below_a_dataset(directory):
            self._children_below += count
        self.check_may_search(directory)

    def count_file(self, entry: Entry, directory: Directory) -> None:
        if not self.is_below_a_dataset(directory):
            self._files_examined += 1
        if self.has_too_many_files:
            raise FormatError(
                f"there are more than {MAX_DATA_FILES:,} files to examine around {entry}. "
                "Open the dataset's own folder."
            )
