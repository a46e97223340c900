import os
import subprocess
import sys

import pytest

from tests.support.files import REPOSITORY

MAIN_JOBS = [
    "tests/api/test_dataset.py",
    "tests/loader/test_loader.py",
    "tests/rows",
    "tests/formats/test_idx.py",
    "tests/archive/test_reader.py",
    "tests/api/test_converting.py",
]


@pytest.mark.skipif(os.name == "nt", reason="every test runs without them here")
def test_the_main_jobs_without_madvise_fadvise_or_fork():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.trials.bare_platform", *MAIN_JOBS]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
