import gc
import os
import sys
import weakref

import pytest


@pytest.mark.parametrize("shuffle", [True, "block"])
def test_an_epoch_runs_no_python_code_in_which_ctrl_c_would_be_lost(dataset, shuffle):
    """An exception is ignored in a weak reference's callback, and in `__del__`."""
    lossy = []

    def watch(frame, event, argument):
        name, file = frame.f_code.co_name, os.path.basename(frame.f_code.co_filename)
        takes_a_reference = any(type(value) is weakref.ref for value in frame.f_locals.values())
        if event == "call" and (name == "__del__" or takes_a_reference):
            lossy.append(f"{file}:{name}")

    loader = dataset.normalize().batches(64, shuffle=shuffle)
    next(iter(loader))  # imports happen only once
    gc.collect()
    sys.setprofile(watch)
    try:
        count = sum(len(batch.labels) for batch in loader)
    finally:
        sys.setprofile(None)
    assert (count, lossy) == (300, [])
