"""The public surface, as the code has it."""

import importlib
import importlib.util
import inspect

_HAS_TORCH = all(map(importlib.util.find_spec, ("torch", "torchvision")))
MODULES = ["", ".augment", ".compat", *[".torch"] * _HAS_TORCH]
# They have every name of torchvision's modules, and these classes that are nowhere else.
_LIKE_TORCHVISIONS = {
    "torch.datasets": [],
    "torch.transforms": ["Compose"],
    "torch.transforms.v2": ["Compose"],
}


def members(own):
    """Those that we wrote, by name, with the inherited ones."""
    kinds = reversed(own.__mro__) if inspect.isclass(own) else ()
    ours = (kind for kind in kinds if kind.__module__.startswith("mnist_store"))
    return {name: member for kind in ours for name, member in vars(kind).items()}


def torchvision_modules():
    """Our modules that stand for torchvision's, by their names below `mnist_store`."""
    names = _LIKE_TORCHVISIONS if _HAS_TORCH else ()
    return {name: importlib.import_module(f"mnist_store.{name}") for name in names}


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
    for title, module in torchvision_modules().items():
        found |= {f"{title}.{name}": getattr(module, name) for name in _LIKE_TORCHVISIONS[title]}
    return found
