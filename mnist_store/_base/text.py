"""Wording shared by messages and reports."""

from collections.abc import Iterable


def printable(text: object) -> str:
    """Spell out control characters, so that a name cannot drive the terminal."""
    letters = str(text)
    if letters.isprintable():
        return letters
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in letters)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dimensions(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def byte_size(nbytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:,.1f} TB"


def listed(names: Iterable[object], most: int = 12) -> str:
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def nearest(wrong: str, known: Iterable[str]) -> str:
    """A sentence that offers the likeliest of the known names, or "" if none is like it."""
    from difflib import get_close_matches

    close = get_close_matches(wrong, list(known), 1, cutoff=0.4)
    return f"The nearest is {close[0]!r}." if close else ""


def merged(runs: Iterable[range]) -> list[range]:
    """The ranges in order, with those that touch or overlap merged."""
    result: list[range] = []
    for run in sorted(runs, key=lambda run: run.start):
        if result and run.start <= result[-1].stop:
            last = result[-1]
            result[-1] = range(last.start, max(last.stop, run.stop))
        else:
            result.append(range(run.start, run.stop))
    return result


def row_ranges(runs: Iterable[range], most: int = 8) -> str:
    spans = [
        f"{run[0]:,} to {run[-1]:,}" if len(run) > 1 else f"{run[0]:,}" for run in merged(runs)
    ]
    rest = f" and {len(spans) - most:,} more runs" if len(spans) > most else ""
    return f"rows {', '.join(spans[:most])}{rest}"
