from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ddml_py import run_do


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    def run_text(text, data=None, **options):
        Path("script.do").write_text(text, encoding="utf-8")
        return run_do("script.do", data, quiet=True, **options)

    return run_text


@pytest.fixture
def shown(run):
    """The lines that a script prints, without the echo, notes and blank lines."""

    def lines(text, data=None):
        Path("inner.do").write_text(text, encoding="utf-8")
        log = run("do inner", data).log.split("\n")
        echo = (". ", "> ", "note: ", "end of do-file")
        return [
            line.strip()
            for line in log
            if line.strip()
            and not line.startswith(echo)
            and not (line[:3].strip().isdigit() and line[3:4] == ".")
        ]

    return lines


@pytest.fixture
def dofiles():
    return Path(__file__).parents[2] / "fixtures" / "dofiles"


@pytest.fixture
def panel():
    """40 firms over 6 years, with a continuous and a binary treatment and an instrument."""
    rng = np.random.default_rng(7)
    size = 240
    frame = pd.DataFrame({"firm": np.repeat(np.arange(1, 41), 6), "year": np.tile(np.arange(2001, 2007), 40)})
    frame[[f"x{k}" for k in range(1, 7)]] = rng.normal(size=(size, 6))
    effect = np.repeat(rng.normal(size=40), 6)
    frame["z"] = rng.normal(size=size)
    frame["offer"] = (rng.random(size) < 0.5).astype(float)
    frame["d"] = frame.x1 + frame.z + rng.normal(size=size)
    frame["treated"] = (0.5 * frame.x1 + 2 * frame.offer - 1 + rng.normal(size=size) > 0).astype(float)
    frame["y"] = frame.d + frame.treated + 2 * frame.x1 - frame.x2 + effect + rng.normal(size=size)
    frame["w"] = rng.integers(1, 4, size).astype(float)
    frame["region"] = frame.firm % 3
    return frame
