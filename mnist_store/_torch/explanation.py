"""Says which steps of a transform run in C, and why the others do not."""

from mnist_store._torch.runner import Runner
from mnist_store._torch.steps.nodes import Form
from mnist_store._torch.steps.settings import Other

# The images to assume for a step that has not yet been called.
_LIKELY_FORMS = [
    Form(kind, is_float, channels, 256, 256)  # type: ignore[arg-type]
    for kind, is_float in (("picture", False), ("tensor", True), ("tensor", False))
    for channels in (3, 1)
]


def notes(runner: Runner, form: Form | None = None) -> list[str]:
    """One for each of the runner's steps. `form` is that of the first one's images, if known."""
    plan, found = runner.plan, list[str]()
    while (place := len(found)) < len(plan.steps):
        if isinstance(settings := plan.steps[place], Other):
            found.append(f"in Python: {settings.reason}")
            form = None
            continue
        seen = [Form(*own) for own in plan.segments[place]]
        if form:
            candidates = [form]
        elif seen:
            candidates = [seen[-1]]
        else:
            candidates = _LIKELY_FORMS
        outcomes = [plan.compiled(place, candidate) for candidate in candidates]
        nodes, reason = max(outcomes, key=lambda outcome: len(outcome[0]))
        found += ["in C"] * len(nodes)
        if reason:
            found.append(f"in Python: {reason}")
        form = None
    return found


def listing(runner: Runner, form: Form | None = None) -> list[str]:
    """A line for each step, with its note."""
    names = [getattr(step, "__name__", None) or repr(step) for step in runner.steps]
    pairs = zip(names, notes(runner, form), strict=True)
    return [f"{' '.join(name.split())}  # {note}" for name, note in pairs]


def summary(runner: Runner, form: Form | None = None) -> str:
    """The same in one line, without the steps' settings."""
    names = [getattr(step, "__name__", type(step).__name__) for step in runner.steps]
    groups: list[tuple[list[str], str]] = []
    for name, note in zip(names, notes(runner, form), strict=True):
        if groups and groups[-1][1] == note:
            groups[-1][0].append(name)
        else:
            groups.append(([name], note))
    return "; ".join(f"{', '.join(own)} ({note})" for own, note in groups)
