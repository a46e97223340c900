"""Cuts a list of steps into segments for C, and steps that are called as they are."""

from functools import lru_cache
from typing import Any

from mnist_store._torch import first_use
from mnist_store._torch.segments import MOST_AREA, Segment, is_readable
from mnist_store._torch.steps.arguments import require
from mnist_store._torch.steps.compiler import MAGNIFIED, compile_step, keeps_errors_small
from mnist_store._torch.steps.nodes import Form, Node, UnmatchedError, sequence
from mnist_store._torch.steps.settings import Other, Stock

# Each size of image takes nodes of its own: a few for a resize, and a thousand for a policy. Once a
# step has so many, images of yet other sizes go to torchvision until they have one size.
_MOST_NODES = 2**15
# From a larger picture, Pillow crops or flips in less time than it takes to get the pixels back.
_MOST_MOVED_AREA = 128 * 128
_MOVES = "CenterCrop", "RandomCrop", "RandomHorizontalFlip", "RandomVerticalFlip"


class Plan:
    """The segments for steps with these settings. Each form of image is compiled once."""

    def __init__(self, steps: tuple[Stock | Other, ...]) -> None:
        self.steps = steps
        self.segments: list[dict[Any, Segment | None]] = [{} for _ in steps]
        """At each place, by the form of the image that arrives there."""
        self._node_counts = [0] * len(steps)

    def segment_at(self, place: int, form: tuple[Any, ...]) -> Segment | None:
        """The longest segment from this place on, or `None` if the step there is to be called."""
        known = self.segments[place]
        if form not in known:
            given = Form(*form)
            if self._node_counts[place] >= _MOST_NODES or not is_readable(given):
                return None
            nodes, _ = self.compiled(place, given)
            self._node_counts[place] += 1 + sum(node.size for node in nodes)
            known[form] = Segment(sequence(given, nodes), place + len(nodes)) if nodes else None
        return known[form]

    def compiled(self, start: int, form: Form) -> tuple[list[Node], str]:
        """The nodes of as many steps as C can run from `start`, and why it cannot run the next."""
        nodes, reason = self._matched(start, form)
        is_large = form.kind == "picture" and form.height * form.width > _MOST_MOVED_AREA
        names = {variant.name for node in nodes for variant in node.uses}
        if is_large and names and names.issubset(_MOVES):
            return [], "Pillow is quicker at only cropping or flipping so large a picture"
        return nodes, reason

    def _matched(self, start: int, form: Form) -> tuple[list[Node], str]:
        nodes: list[Node] = []
        try:
            require(is_readable(form), f"the image has over {MOST_AREA:,} pixels, or odd channels")
            for place in range(start, len(self.steps)):
                node = compile_step(self.steps[place], nodes[-1].made if nodes else form)
                later = self.steps[place + 1 :]
                require(node.is_exact or all(map(keeps_errors_small, later)), MAGNIFIED)
                # It may write into the caller's own tensor, which C never does.
                require(not (form.is_tensor and _is_in_place(self.steps[place])), "it is in place")
                require(all(map(first_use.agrees, node.uses)), first_use.DIFFERS)
                nodes.append(node)
        except UnmatchedError as error:
            return nodes, str(error)
        return nodes, ""


def _is_in_place(step: Stock | Other) -> bool:
    if isinstance(step, Other):
        return False
    return bool(dict(step.values).get("inplace")) or any(map(_is_in_place, step.children))


def _warn_of_patches(step: Stock | Other) -> None:
    if isinstance(step, Stock):
        for child in step.children:
            _warn_of_patches(child)
    elif step.patched is not None:
        first_use.warn_once(step.patched)


@lru_cache(maxsize=64)
def plan_for(steps: tuple[Stock | Other, ...]) -> Plan:
    """Some scripts build a new `Compose` for each sample."""
    for step in steps:
        _warn_of_patches(step)
    return Plan(steps)
