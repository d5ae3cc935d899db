import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def study():
    """Every role that hdm has. The effects of d and d2 on y are 1 and -0.5, and that of took on yb is 2."""
    rng, n = np.random.RandomState(7), 300
    x = rng.standard_normal((n, 15)) + 0.6 * rng.standard_normal((n, 1)) + 1
    x[:, 1] *= 4
    z, (u, v, w, e) = rng.standard_normal((n, 6)), rng.standard_normal((4, n))
    frame = pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(15)])
    frame[[f"z{j + 1}" for j in range(6)]] = z
    frame["d"] = x[:, 0] + 0.5 * x[:, 2] + z[:, 0] + 0.6 * z[:, 1] + v
    frame["d2"] = x[:, 3] + z[:, 2] + w
    frame["clean"] = 3 + z[:, 0] + v
    frame["y"] = frame.d - frame.d2 / 2 + x[:, 0] + x[:, 1] / 4 + u * (1 + np.abs(x[:, 4]) / 2) + v / 2
    frame["b"] = 1.0 * (x[:, 0] - 1 + 1.5 * e > 0)
    frame["took"] = 1.0 * (2 * frame.b - 1 + (x[:, 2] - 1) + w > 0)
    frame["offered"] = frame.b * frame.took
    frame["yb"] = 2 * frame.took + x[:, 0] + u
    frame["g"], frame["kind"] = np.arange(n) // 5, np.array(["a", 'b "q"', "c"])[np.arange(n) % 3]
    frame["w"], frame["fold"] = 0.5 + rng.random_sample(n), np.arange(n) % 4 + 1
    frame["gappy"] = np.where(np.arange(n) % 20, x[:, 0] + e, np.nan)
    return frame


@pytest.fixture
def run_in_r(study, tmp_path):
    """A function that runs R code on `study`, and gives the numbers that the code leaves in `figures`."""
    if not shutil.which("Rscript"):
        pytest.skip("needs R")

    def run(code, packages):
        lines = [
            f"if (!all(sapply(c{packages!r}, requireNamespace))) quit(status = 77)",
            'data <- read.csv("data.csv")',
            code,
            'cat("\\n", format(figures, digits = 12), "\\n")',
        ]
        study.to_csv(tmp_path / "data.csv", index=False, float_format=float.hex)
        (tmp_path / "script.R").write_text("\n".join(lines), encoding="utf-8")
        done = subprocess.run(["Rscript", "script.R"], cwd=tmp_path, capture_output=True, encoding="utf-8")
        if done.returncode == 77:
            pytest.skip(f"needs the R packages {packages}")
        assert done.returncode == 0, done.stderr
        return [float(word) for word in done.stdout.splitlines()[-1].split()]

    return run
