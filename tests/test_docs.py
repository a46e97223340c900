"""The manual's code blocks run, its links lead somewhere, and its reference is up to date."""

import gzip
import importlib.util
import os
import pickle
import re
import shlex
import shutil

import pytest

import mnist_store
from tests.support import public, reference
from tests.support.files import REPOSITORY, put, sample
from tests.support.processes import command, run

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
OPTIONAL = r"^(?:import|from) (?:mnist_store\.)?(torch|keras|jax|sklearn)\b"


def blocks_of(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    """The files that the manual supposes its reader to have."""
    monkeypatch.chdir(tmp_path)
    store = mnist_store.fetch("sample")
    shutil.copytree(REPOSITORY / "mnist_store/_data/sample", "data/MNIST")
    mnist_store.convert(store, "kaggle", to="csv")
    mnist_store.convert(store["test"].select(slice(20)), "pictures", to="png")
    shutil.copytree("data/MNIST", "torchvision/MNIST/raw")
    pair = sample()[0].reshape(-1, 784) / 256, sample()[1]
    put(tmp_path / "mnist.pkl.gz", gzip.compress(pickle.dumps((pair, pair, pair)), 1))


def packages_of(code):
    return re.findall(OPTIONAL, code, re.MULTILINE)


def offline(code):
    return code.replace('fetch("mnist")', 'fetch("sample")')


@pytest.mark.parametrize("page", [*filter(blocks_of, PAGES)], ids=lambda page: page.name)
def test_code_blocks_run(page, readers_folder, request):
    names = {}
    for language, code in blocks_of(page):
        if "s3://" in code:
            names["options"] = request.getfixturevalue("s3_options")
        if language == "sh":
            for line in code.splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "mnist-store"
                # `browse` would run until it is stopped.
                assert command(*arguments, *["--help"] * (arguments[0] == "browse")).stdout
        elif not packages_of(code):
            exec(offline(code), names)


RECIPES = [
    pytest.param(blocks_of(page)[0][1], code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, (_, code) in enumerate(blocks_of(page))
    if packages_of(code)
]


@pytest.mark.parametrize(("opening", "recipe"), RECIPES)
def test_framework_recipes_run(opening, recipe, readers_folder):
    """Each has its own process, for one that has used JAX must never fork, as other tests do."""
    program = offline(f"{opening}\n{recipe}")
    for package in packages_of(program):
        if not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")
    run(program, env=os.environ | {"KERAS_BACKEND": "jax"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?(.*?)\)", page.read_text("utf-8")):
        target = (page.parent / path).read_bytes().lower().replace(b"'", b"")
        assert not anchor or f"# {anchor.replace('-', ' ')}\n".encode() in target


def test_the_reference_is_what_the_code_says():
    written = reference.PAGE.read_text(encoding="utf-8")
    if ".torch" not in public.MODULES:
        written = re.sub(r"(?s)\n## `mnist_store.torch`.*?(\n## )", r"\1", written)
    assert written == reference.text(), "run: python -m tests.support.reference"
