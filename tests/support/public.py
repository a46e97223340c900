"""The public surface, as the code has it."""

import importlib
import importlib.util
import inspect

MODULES = ["", ".augment", ".compat", *[".torch"] * bool(importlib.util.find_spec("torch"))]


def members(own):
    """Those that we wrote, by name, with the inherited ones."""
    kinds = reversed(own.__mro__) if inspect.isclass(own) else ()
    ours = (kind for kind in kinds if kind.__module__.startswith("mnist_store"))
    return {name: member for kind in ours for name, member in vars(kind).items()}


def public_callables():
    """Functions, classes and the methods that we wrote, by their names below `mnist_store`."""
    found = {}
    for suffix in MODULES:
        module = importlib.import_module(f"mnist_store{suffix}")
        for name in module.__all__:
            own, title = getattr(module, name), f"{suffix}.{name}".lstrip(".")
            found[title] = own
            for member in members(own):
                method = getattr(own, member, None)
                if member[0] != "_" and (inspect.isfunction(method) or inspect.ismethod(method)):
                    found[f"{title}.{member}"] = method
    return found
