"""Running the product in processes of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links or permissions")
needs_change_time = pytest.mark.skipif(os.name == "nt", reason="stat has no change time here")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

# Gloo's threads abort the process if they free a tensor while the interpreter shuts down.
_LEAVE_GROUP = """
import os, torch.distributed
torch.distributed.barrier()
torch.distributed.destroy_process_group()
sys.stdout.flush()
os._exit(0)
"""


def start(code, *arguments, **options):
    """Start Python on `code`, which finds `mnist_store`, `np` and `sys` imported."""
    program = f"import sys, numpy as np, mnist_store\n{textwrap.dedent(code)}"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, text=True, **pipes | options)


def start_rank(code, *arguments):
    """As `start`, for code that joins a `torch.distributed` group."""
    return start(textwrap.dedent(code) + _LEAVE_GROUP, *arguments)


def finish(process):
    """What the process printed. It must end well, and without a warning."""
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, ""), errors
    return output.strip()


def run(code, *arguments, **options):
    return finish(start(code, *arguments, **options))


def command(*arguments, exit_code=0, cwd=None, **environment):
    """Run the command line. It must end with `exit_code`, and never in a traceback."""
    result = subprocess.run(
        [sys.executable, "-m", "mnist_store", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=os.environ | {"COLUMNS": "100", "PYTHONUTF8": "1"} | environment,
    )
    assert result.returncode == exit_code, result.stderr
    assert "Traceback" not in result.stderr
    return result
