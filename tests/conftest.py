import os
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets, which is not part of the repository."""
    if not SHARED.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """Test processes run side by side, and BLAS threads that wait on a busy core are very slow."""
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be limited)

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the processes that tests start
    with threadpool_limits(1):
        yield
