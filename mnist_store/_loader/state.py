"""A loader's saved state: the settings that fix the order, an epoch and a position.

Format 2 adds `weights` and `epoch_size`. It may also have `sliced_steps`, which changes only
which rank takes which rows of a step. A state without it is shared out as it was when it was saved.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mnist_store._base.errors import FormatError

FORMAT = 2
SAMPLER = "sampler"
"""The kind of shuffle where the user gives each epoch's rows."""


class Settings(NamedTuple):
    length: int
    shuffle: bool | str
    seed: int
    block_rows: int | None
    window_blocks: int | None
    weights: str | None = None
    """Their digest."""
    epoch_size: int | None = None

    @property
    def positions(self) -> int:
        return self.length if self.epoch_size is None else self.epoch_size


def write_state(settings: Settings, epoch: int, position: int) -> dict[str, Any]:
    return {"format": FORMAT, **settings._asdict(), "epoch": epoch, "position": position}


def read_state(state: object, current: Settings, seed_matters: bool) -> tuple[Settings, int, int]:
    """The settings, epoch and position to go on with, if `state` fits the `current` settings."""
    if not isinstance(state, Mapping):
        raise _not_a_state(f"it is a {type(state).__name__}, not a dict")
    version = _integer(state, "format")
    if version > FORMAT:
        raise FormatError(
            f"this loader state has format {version}, and this mnist-store reads up to {FORMAT}. "
            "Upgrade mnist-store."
        )
    seed, epoch, position = (_integer(state, name) for name in ("seed", "epoch", "position"))
    state = {**Settings._field_defaults, **state}
    expected = current if seed_matters else current._replace(seed=seed)
    for name, value in expected._asdict().items():
        if name not in state:
            raise _not_a_state(f"it has no {name!r}")
        if type(state[name]) is not type(value) or state[name] != value:
            raise FormatError(
                f"this state was saved with {name}={state[name]!r}, but the loader has "
                f"{name}={value!r}, so its order differs. Make the loader as it was made then."
            )
    most = position if current.shuffle == SAMPLER else current.positions
    if version < 1 or epoch < 0 or not 0 <= position <= most:
        raise _not_a_state(f"format {version}, epoch {epoch}, position {position} cannot occur")
    return expected, epoch, position


def _integer(state: Mapping[Any, Any], name: str) -> int:
    value = state.get(name)
    if type(value) is not int:
        raise _not_a_state(f"it has no integer {name!r}")
    return value


def _not_a_state(reason: str) -> FormatError:
    return FormatError(f"this is not a loader state: {reason}. Pass what state_dict() returned.")
