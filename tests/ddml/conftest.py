import numpy as np
import pandas as pd
import pytest

from ddml_py import datasets
from ddml_py.data.datasets import DownloadError


@pytest.fixture
def base():
    """500 rows with a continuous and a 0/1 treatment, instruments, five folds and 50 groups."""
    names = ["x1", "x2", "x3", "x4", "x5", "u", "v", "z", "e", "s"]
    data = pd.DataFrame(np.random.RandomState(0).standard_normal((500, 10)), columns=names)
    data["i"] = np.arange(500)
    data["fold"], data["g"] = data.i % 5, data.i // 10
    data["d"] = data.x1 + data.z + data.v
    data["y"] = data.d / 2 + data.x1 - data.x2 + data.u
    data["b"] = (data.x1 / 2 + data.e > 0).astype(int)
    data["yb"] = data.b + data.x1 - data.x2 + data.u
    data["q"] = (data.z > 0).astype(int)
    data["t"] = (data.q + data.v > 0.5).astype(int)
    data["w"] = 1 + data.i % 4
    return data


@pytest.fixture
def public():
    def load(name):
        try:
            return datasets.load(name)
        except DownloadError as error:
            pytest.skip(str(error))

    return load
