"""The manual's code blocks run, its links lead somewhere, and its signatures are the real ones."""

import ast
import gzip
import inspect
import pickle
import re
import shlex
import shutil

import pytest

import mnist_store
from tests.support.files import REPOSITORY, put, sample
from tests.support.processes import command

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
    pair = sample()[0].reshape(-1, 784) / 256, sample()[1]
    put(tmp_path / "mnist.pkl.gz", gzip.compress(pickle.dumps((pair, pair, pair)), 1))


# A block that needs an optional package is a case of its own, after its page's first block.
CASES = [
    pytest.param(blocks, id=f"{page.name}-{n}")
    for page in PAGES
    for n, blocks in enumerate(
        [
            [block for block in blocks_of(page) if not re.search(OPTIONAL, block[1], re.M)],
            *([blocks_of(page)[0], b] for b in blocks_of(page) if re.search(OPTIONAL, b[1], re.M)),
        ]
    )
    if blocks
]


@pytest.mark.parametrize("blocks", CASES)
def test_code_blocks_run(blocks, readers_folder, request):
    names = {}
    for language, code in blocks:
        for package in re.findall(OPTIONAL, code, re.M):
            pytest.importorskip(package)
        if "s3://" in code:
            names["options"] = request.getfixturevalue("s3_options")
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "mnist-store"
            assert command(*arguments).stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?(.*?)\)", page.read_text("utf-8")):
        target = (page.parent / path).read_bytes().lower()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n".encode() in target


def test_the_reference_gives_the_real_signatures():
    text = (REPOSITORY / "docs/reference.md").read_text(encoding="utf-8")
    assert all(f"`{name}" in text for name in mnist_store.__all__)
    from mnist_store import compat

    owners = (mnist_store, mnist_store.Dataset, mnist_store.Loader, compat)
    documented = dict(re.findall(r"^\| `(?:Dataset\.)?(\w+)\((.*?)\)`", text, re.M))
    for name, listed in documented.items():
        owner = next((owner for owner in owners if hasattr(owner, name)), None)
        if owner is not None:
            real = inspect.signature(getattr(owner, name)).parameters.values()
            arguments = ast.parse(f"def f({listed}): ...").body[0].args
            assert [a.arg for a in (*arguments.args, *arguments.kwonlyargs)] == [
                p.name for p in real if p.name not in ("self", "storage_options")
            ]
    assert len(documented) > 25
