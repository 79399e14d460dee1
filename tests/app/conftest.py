import pytest
import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be limited.
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """As in the server. On a busy machine, threads that spin for each other make a fit 20 times slower."""
    with threadpool_limits(1, user_api="blas"):
        yield
