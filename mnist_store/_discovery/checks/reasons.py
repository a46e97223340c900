"""Reasons for leaving something out that files and pictures have in common."""

from mnist_store._base.advice import ChoiceError, Notice, notice
from mnist_store._discovery import layouts
from mnist_store._discovery.failures import as_reason
from mnist_store._discovery.layouts.guess import Reading
from mnist_store._formats.base import File

NOT_IN_SPEC = notice("It is not in the spec. Add it there, or list it under 'ignored'.")


def why_not_chosen(reading: Reading, readings: list[Reading], file: File | None = None) -> Notice:
    """Why a reading of the source was not opened, and the calls that would open it."""
    refusal = reading.refusal
    if refusal is not None and not isinstance(refusal, ChoiceError):
        return as_reason(file, refusal)
    if reading.guess is not None and not reading.guess.has_picture_rows:
        return notice("Its rows are no pictures.")
    calls = layouts.calls_for(reading, readings)
    return notice("That is another dataset.", *calls, *layouts.as_class_files(readings))
