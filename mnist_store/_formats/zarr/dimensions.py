"""Which axis of an array holds its rows, going by the names of its dimensions."""

from collections.abc import Mapping
from typing import Any

from mnist_store._formats import names

_OF_ROWS = ("sample", "example", "image", "instance", "observation", "batch")
_OF_PICTURES = ("y", "x", "h", "w", "height", "width", "c", "channel", "band", "rgb", "pixel")
# TIFF calls the channels of a pixel its samples.
_MOST_CHANNELS = 4


def dimension_names(array: Any) -> list[str]:
    """One for each axis, and empty where it has none. In v2 they are xarray's attribute."""
    given = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    if not isinstance(given, list | tuple) or len(given) != array.ndim:
        return [""] * array.ndim
    return [str(name or "") for name in given]


def is_coordinate(path: str, array: Any) -> bool:
    """xarray stores the positions along an axis, such as `x` or `y`, under the axis's name."""
    name = path.rpartition("/")[2]
    return bool(name) and dimension_names(array) == [name]


def row_axes(arrays: Mapping[str, Any]) -> dict[str, int]:
    """For each array by its path. A dimension's name means the same within a group."""
    of_labels: dict[str, set[str]] = {}
    of_images: dict[str, set[str]] = {}
    for path, array in arrays.items():
        group, _, name = path.rpartition("/")
        role, dimensions = names.parse(name).role, dimension_names(array)
        if role == "labels" and array.ndim == 1 and not is_coordinate(path, array):
            of_labels.setdefault(group, set()).add(dimensions[0])
        elif role == "images" and array.ndim > 1:
            of_images.setdefault(group, set()).add(dimensions[_axis_by_words(array)])
    axes = {}
    for path, array in arrays.items():
        group = path.rpartition("/")[0]
        shared = (of_labels.get(group, set()) - {""}) or (of_images.get(group, set()) - {""})
        matches = (axis for axis, name in enumerate(dimension_names(array)) if name in shared)
        axes[path] = next(matches, _axis_by_words(array))
    return axes


def _axis_by_words(array: Any) -> int:
    words = [name.lower().removesuffix("s") for name in dimension_names(array)]
    ends_in_channels = len(words) > 3 and array.shape[-1] <= _MOST_CHANNELS
    if ends_in_channels and words[-1] == "sample" and not set(words[:-1]) <= set(_OF_PICTURES):
        words[-1] = "channel"
    if words[1:] == ["image"] and words[0] not in (*_OF_PICTURES, "feature"):
        return 0  # flat rows, each of which is an image
    for axis, word in enumerate(words):
        if word in _OF_ROWS:
            return axis
    others = [axis for axis, word in enumerate(words) if word not in _OF_PICTURES]
    return others[0] if len(words) > 2 and len(others) == 1 else 0
