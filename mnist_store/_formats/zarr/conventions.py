"""The CF conventions for packed and missing values, as xarray writes them into Zarr."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_store._rows.base import Array, Rows
from mnist_store._rows.views import transformed


@dataclass(frozen=True)
class _Decode:
    scale: float
    offset: float
    missing: tuple[float, ...]
    stored: np.dtype[Any]
    """The type that the stored bits stand for, which `_Unsigned` can change."""

    def __call__(self, batch: Array) -> Array:
        values = batch.view(self.stored)
        if (self.scale, self.offset, self.missing) == (1, 0, ()):
            return values
        # Beside a large offset, float32 would have too few digits left for the values.
        least = np.float64 if abs(self.offset) > 2**16 * abs(self.scale) else np.float32
        decoded = values.astype(np.float64) * self.scale + self.offset
        decoded[np.isin(batch, self.missing)] = np.nan
        return decoded.astype(np.result_type(batch.dtype, least))


def decoded(rows: Rows, array: Any) -> Rows:
    """The values that an array's attributes say its stored ones mean."""
    attributes, dtype = array.attrs, rows.dtype
    if dtype.kind not in "iuf":
        return rows
    missing = missing_values(array)
    if dtype.kind in "iu" and (unsigned := str(attributes.get("_Unsigned")).lower()) != "none":
        dtype = np.dtype(f"{'u' if unsigned == 'true' else 'i'}{dtype.itemsize}")
    if not (_is_packed(array) or missing or dtype != rows.dtype):
        return rows
    scale, offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
    return transformed(rows, _Decode(float(scale), float(offset), missing, dtype))


def missing_values(array: Any) -> tuple[float, ...]:
    """The stored numbers that stand for no value."""
    if array.dtype.kind not in "iuf":
        return ()
    fill = array.fill_value if _is_packed(array) and array.metadata.zarr_format == 2 else None
    markers = [array.attrs.get("_FillValue", fill), array.attrs.get("missing_value")]
    values = (value for marker in markers for value in _numbers(marker))
    return tuple(value for value in values if value == value)  # NaN needs no masking


def _is_packed(array: Any) -> bool:
    return not {"scale_factor", "add_offset"}.isdisjoint(array.attrs)


def _numbers(marker: Any) -> list[float]:
    if isinstance(marker, str):  # a float, which JSON could not always hold
        marker = np.frombuffer(base64.b64decode(marker), "<f8")
    return [] if marker is None else np.ravel(marker).tolist()
