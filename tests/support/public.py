"""The public surface, as the code has it."""

import importlib
import importlib.util
import inspect

MODULES = ["", ".augment", ".compat", *[".torch"] * bool(importlib.util.find_spec("torch"))]


def public_callables():
    """Functions, classes and the methods that we wrote, by their names below `mnist_store`."""
    found = {}
    for suffix in MODULES:
        module = importlib.import_module(f"mnist_store{suffix}")
        for name in module.__all__:
            own, title = getattr(module, name), f"{suffix}.{name}".lstrip(".")
            found[title] = own
            for member in vars(own) if inspect.isclass(own) else ():
                method = getattr(own, member, None)
                if member[0] != "_" and (inspect.isfunction(method) or inspect.ismethod(method)):
                    found[f"{title}.{member}"] = method
    return found
