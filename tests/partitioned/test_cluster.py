"""A real cluster of two processes, one of which dies in mid-run."""

import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from ddml_py import ddml
from ddml_py.errors import DataError


def test_losing_a_worker_changes_no_digit(tmp_path, monkeypatch):
    monkeypatch.setattr("ddml_py.partitioned.setup._LINEAR_SAMPLE", 100)  # So that a worker meets the fault.
    x, v, u = np.random.default_rng(0).normal(size=(3, 8000))
    frame = dd.from_pandas(pd.DataFrame({"x": x, "d": x + v, "y": 2 * x + v + u}), npartitions=8)
    wanted, visits = ddml("y ~ d | x", frame, learners="ols"), tmp_path / "visits"

    def dies_once(rows):
        if len(rows) and rows.index[0] == 5000:
            with visits.open("a") as file:
                file.write(".")
            if visits.stat().st_size == 3:
                os._exit(1)
        return rows

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster):
        fit = ddml("y ~ d | x", frame.map_partitions(dies_once), learners="ols")
        with pytest.raises(DataError, match="x is infinite"):
            ddml("y ~ d | x", frame.assign(x=frame.x.where(frame.x != x[7777], np.inf)), learners="ols")
    assert visits.stat().st_size > 4 and fit.tidy().equals(wanted.tidy())
