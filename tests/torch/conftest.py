import pytest


@pytest.fixture(autouse=True)
def one_thread():
    """PyTorch's threads spin while they wait, which on busy cores makes small steps very slow."""
    torch = pytest.importorskip("torch")
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(count)
