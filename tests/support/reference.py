"""docs/reference.md, made from the code. To rewrite it, run `python -m tests.support.reference`."""

import inspect
from argparse import ArgumentParser
from functools import cached_property

from mnist_store._cli import arguments
from tests.support.files import REPOSITORY
from tests.support.public import members, public_callables, torchvision_modules

PAGE = REPOSITORY / "docs/reference.md"
INTRODUCTION = """\
# Reference

This page is made from the code, and lists every public name. All others are private. `help()` on a
name gives its parameters, its errors and an example. Paths are `str` or `os.PathLike`, and `~` is
expanded."""
COMMANDS = """
## Commands

Run `mnist-store` or `python -m mnist_store`; `--help` explains each option. Results go to stdout,
and progress to stderr if that is a terminal. A bad input exits 1 and a bad call exits 2.
"""
SETTINGS = """
## Environment

| Variable | Meaning |
|---|---|
| `MNIST_STORE_CACHE` | The folder for downloads and unpacked copies. |
| `MNIST_STORE_CACHE_GB` | The gigabytes that a user's copies may take there. By default a fifth of the disk. |
| `MNIST_STORE_CHUNK_CACHE_MB` | MiB of decoded Zarr chunks that a process keeps: 256, or 0 for none. Read when a dataset is opened. |
| `MNIST_STORE_THREADS` | The most threads that one job uses. By default, the CPUs that the process may use, up to 16. |"""  # noqa: E501
TABLE = ["| Name | Meaning |", "|---|---|"]


def summary(own):
    return " ".join(inspect.getdoc(own).partition("\n\n")[0].split())


def call(name, own):
    if inspect.ismodule(own):
        return name
    if inspect.isclass(own) and "Args:" not in inspect.getdoc(own):
        return name  # users are handed these, and do not make them
    given = inspect.signature(own).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in given if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def names():
    sections = {}
    for name, own in (public_callables() | torchvision_modules()).items():
        module, _, rest = name.partition(".")
        is_inner = module in ("augment", "compat", "torch")
        title = "Classes" if name[0].isupper() else "Functions"
        rows = sections.setdefault(f"`mnist_store.{module}`" if is_inner else title, [])
        name = rest if is_inner else name
        rows.append(f"| `{call(name, own)}` | {summary(own)} |")
        for member, value in members(own).items():
            if member[0] != "_" and isinstance(value, property | cached_property):
                rows.append(f"| `{name}.{member}` | {summary(value)} |")
    for title in sorted(sections, key=lambda title: title != "Functions"):
        yield from ("", f"## {title}", "", *TABLE, *sections[title])


def words(add_arguments):
    add_arguments(parser := ArgumentParser(add_help=False))
    for action in parser._actions:
        value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
        word = " ".join([*action.option_strings[-1:], value]).strip()
        yield word if action.required and action.nargs != "?" else f"[{word}]"


def commands():
    shared = list(words(arguments._source))[1:]
    yield from (f"Every SOURCE takes the options `{' '.join(shared)}`.", "", *TABLE)
    for name, (run, add_arguments, _) in arguments._COMMANDS.items():
        own = " ".join(word for word in words(add_arguments) if word not in shared)
        yield f"| `{name} {own}` | {summary(run)} |"


def text():
    return "\n".join([INTRODUCTION, *names(), COMMANDS, *commands(), SETTINGS]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
