"""Several augmented views of each image, as contrastive learning takes them."""

from typing import Any


class Views:
    """Several independent augmentations of each image. A batch's `images` is then a tuple.

    Args:
        *recipes: For each view, what `augment=` takes.

    >>> steps = [augment.RandomResizedCrop(28), augment.RandomRotation(20)]
    >>> (first, second), labels = next(iter(digits.batches(8, augment=augment.Views(steps, steps))))
    >>> first.shape, bool((first == second).all())
    ((8, 28, 28), False)
    """

    def __init__(self, *recipes: Any) -> None:
        if not recipes:
            raise ValueError("Views needs a recipe for each view, as in Views(steps, steps).")
        self.recipes = recipes

    def __repr__(self) -> str:
        return f"Views({', '.join(map(repr, self.recipes))})"
