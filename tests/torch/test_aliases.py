"""Our modules stand for torchvision's, name for name."""

import importlib
import pkgutil

import pytest

from tests.support import processes

pytest.importorskip("torchvision")

DATASETS = {"CIFAR10", "CIFAR100", "EMNIST", "FashionMNIST", "KMNIST", "MNIST", "QMNIST", "SVHN"}
DATASETS |= {"USPS", "ImageFolder"}
OUR_CLASSES = {
    "datasets": DATASETS,
    "transforms": {"Compose"},
    "transforms.functional": set(),
    "transforms.transforms": {"Compose"},
    "transforms.v2": {"Compose"},
    "transforms.v2.functional": set(),
}


def both(name):
    return [
        importlib.import_module(f"{top}.{name}") for top in ("mnist_store.torch", "torchvision")
    ]


def starred(module):
    exec(f"from {module.__name__} import *", names := {})
    return names.keys() - {"__builtins__"}


@pytest.mark.parametrize("module", OUR_CLASSES)
def test_every_public_name_is_torchvisions_or_our_subclass_of_it(module):
    own, theirs = both(module)
    names = {name for name in {*dir(theirs), *starred(theirs)} if not name.startswith("_")}
    assert len(names) > 30
    differing = {name for name in names if getattr(own, name) is not getattr(theirs, name)}
    submodules = {name for name in differing if f"{module}.{name}" in OUR_CLASSES}
    assert differing - submodules == OUR_CLASSES[module]
    for name in OUR_CLASSES[module]:
        assert issubclass(getattr(own, name), getattr(theirs, name))
    for name in submodules:
        assert getattr(own, name) is both(f"{module}.{name}")[0]
    assert starred(own) >= starred(theirs)
    with pytest.raises(AttributeError, match="Nothing"):
        _ = own.Nothing


@pytest.mark.parametrize("module", ["datasets", "transforms"])
def test_torchvisions_submodules_can_be_imported_through_ours(module):
    theirs = both(module)[1]
    found = {f"{module}.{own.name}" for own in pkgutil.iter_modules(theirs.__path__)}
    names = {name for name in found - OUR_CLASSES.keys() if "._" not in name}
    names = {name for name in names if name.partition(".")[2] in vars(theirs)}
    assert names >= {"datasets.utils", "datasets.folder"} or "transforms.autoaugment" in names
    for name in names:
        own, expected = both(name)
        assert own is expected


def test_the_released_imports_give_the_same_classes():
    package, datasets = importlib.import_module("mnist_store.torch"), both("datasets")[0]
    assert [
        name for name in DATASETS if getattr(package, name) is not getattr(datasets, name)
    ] == []


def test_the_adapters_do_not_import_torchvision():
    assert processes.run("import mnist_store.torch; print('torchvision' in sys.modules)") == "False"
