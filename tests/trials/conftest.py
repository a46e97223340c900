import pytest


@pytest.fixture
def rounds(request):
    """`rounds(quick, long)` is the range of seeds for this run."""
    return lambda quick, long: range(long if request.config.getoption("--long") else quick)
