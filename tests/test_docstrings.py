"""Every public callable explains its parameters, and has an example that runs."""

import doctest
import importlib
import inspect
import os
import re

import numpy as np
import pytest

import mnist_store
from mnist_store import augment
from tests.support.public import public_callables

CALLABLES = public_callables()


@pytest.mark.parametrize("name", CALLABLES)
def test_it_is_explained_and_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(CALLABLES[name]) or ""
    for package in ("dask", "uvicorn"):
        if re.search({"dask": "to_dask", "uvicorn": r"browse\("}[package], text):
            pytest.importorskip(package)
    is_record = inspect.isclass(CALLABLES[name]) and not re.search("^Args:", text, re.M)
    if not is_record:
        parameters = set(inspect.signature(CALLABLES[name]).parameters) - {"self"}
        assert [own for own in parameters if not re.search(rf"\b{own}\b.*:", text)] == []
    names = {"mnist_store": mnist_store, "np": np, "os": os, "augment": augment}
    names["digits"] = mnist_store.fetch("sample")["train"]
    if name.startswith("compat."):
        names["compat"] = importlib.import_module("mnist_store.compat")
    example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    assert example.examples
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed == 0
