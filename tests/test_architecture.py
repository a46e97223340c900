import ast
import graphlib
import re

import mnist_store
from tests.support import processes
from tests.support.files import REPOSITORY

LAYERS = [
    "_base",
    "_kernel",
    "_disk",
    "_cache",
    "_storage",
    "_rows",
    "_transforms",
    "_table",
    "_loader",
    "_archive",
    "_versions",
    "_formats",
]
LAYERS += ["_discovery", "_catalog", "_render", "_audit", "_verify", "_viewer", "_api"]
LAYERS += ["augment", "compat", "_torch", "torch", "__init__", "_cli", "__main__"]
PACKAGE = REPOSITORY / "mnist_store"
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


def imports_of(path):
    """The package's own modules that a file imports, at the top or inside a function."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                top, *parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if top == "mnist_store":
                    candidates = (
                        tuple(parts),
                        (*parts, "__init__"),
                        tuple(parts[:-1]),
                        ("__init__",),
                    )
                    yield next(filter(MODULES.__contains__, candidates))


def test_imports_point_downward_and_form_no_cycle():
    graph = {module: set(imports_of(path)) for module, path in MODULES.items()}
    assert ("_rows", "base") in graph["_api", "dataset"]
    assert [
        (module, imported)
        for module, imports in graph.items()
        for imported in imports
        if LAYERS.index(imported[0]) > LAYERS.index(module[0])
    ] == []
    graphlib.TopologicalSorter(graph).prepare()


def test_reading_idx_imports_numpy_and_nothing_else_outside_the_standard_library(folder):
    code = """
        list(mnist_store.open(sys.argv[1])["train"].normalize().batches(64, shuffle=True))
        print(*{name.partition(".")[0] for name in sys.modules})
    """
    heavy = {"zarr", "numcodecs", "PIL", "rich", "requests", "filelock", "torch", "fsspec"}
    assert not heavy & set(processes.run(code, folder).split())


def test_info_on_mnists_folder_imports_neither_other_formats_nor_steps(folder):
    code = """
        from mnist_store._cli.arguments import parse
        command, arguments = parse(["info", sys.argv[1]])
        command(arguments)
        print(*sys.modules)
    """
    imported = set(processes.run(code, folder).split())
    assert "mnist_store._formats.idx" in imported
    assert not {"mnist_store._formats.registry", "mnist_store._transforms.augment.crops"} & imported


def test_the_package_shows_only_its_public_names():
    shown = {name for name in dir(mnist_store) if not name.startswith("_")}
    assert shown - {"augment", "compat", "torch"} == set(mnist_store.__all__)


def test_only_its_own_package_reaches_into_a_dataset():
    outside = [path for module, path in MODULES.items() if module[0] != "_api"]
    reads = re.compile(
        r"(?<!self)(?<!mnist_store)\._(table|image_at|label_at|row_at|splits|account)\b"
    )
    assert [path.name for path in outside if reads.search(path.read_text(encoding="utf-8"))] == []
