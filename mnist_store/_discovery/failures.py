"""Errors that are kept, to be raised or told of later."""

from mnist_store._base.advice import Notice, as_notice


def without_frames(error: Exception) -> Exception:
    """Its frames would keep files mapped, and Windows cannot replace a mapped file."""
    if isinstance(error.__cause__, Exception):
        without_frames(error.__cause__)
    error.__context__ = None  # it may be the caller's, and so is not ours to strip
    return error.with_traceback(None)


def as_reason(where: object, error: Exception) -> Notice:
    """An error, for after a sentence that has named the file."""
    text, calls = as_notice(error)
    if text.startswith(str(where)):
        text = text.replace(f"{where}, line", "At line", 1).replace(str(where), "It", 1)
    return Notice(text, calls)
