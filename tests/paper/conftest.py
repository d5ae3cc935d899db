import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def trial():
    """Two treatment arms, an instrument, 60 villages, and an effect that grows with the region."""
    rng = np.random.default_rng(11)
    rows = 400
    village = rng.integers(60, size=rows)
    x1, x2, x3, shared = rng.normal(size=(4, rows))
    region = rng.integers(1, 4, size=rows)
    z = (rng.normal(size=rows) + 0.3 * x1 > 0).astype(int)
    d = (0.5 * x1 + 1.5 * z + shared > 0.7).astype(int)
    d2 = (rng.normal(size=rows) + 0.3 * x2 + 0.5 * d > 0.3).astype(int)
    noise = rng.normal(size=rows) + 0.5 * rng.normal(size=60)[village]
    y = 0.5 * region * d + 0.3 * d2 + x1 - 0.5 * x2 + noise
    y2 = 0.2 * d + x2 + 0.9 * noise + 0.4 * rng.normal(size=rows)
    columns = {"y": y, "y2": y2, "d": d, "d2": d2, "z": z, "x1": x1, "x2": x2, "x3": x3}
    frame = pd.DataFrame({**columns, "region": region, "village": village})
    frame.attrs["variable_labels"] = {"y": "Income", "d": "Cash grant", "region": "Region"}
    return frame
