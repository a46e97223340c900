"""Saying why a dataset cannot reach workers that are spawned rather than forked."""

import pickle
from multiprocessing.context import get_spawning_popen
from typing import Any

from mnist_store._table.table import Table
from mnist_store._transforms.user import functions_in


def check_functions(table: Table, *others: Any) -> None:
    if get_spawning_popen() is None:
        return  # another pickler, such as Dask's, may well manage
    for function in (*functions_in(*table.columns.values()), *others):
        if "<" in getattr(function, "__qualname__", ""):
            raise pickle.PicklingError(
                f"{function.__qualname__} cannot be sent to workers, which this platform starts "
                "afresh. Give map(), augment= and transform= functions that are defined with def "
                "at the top of a module, or use num_workers=0."
            )
