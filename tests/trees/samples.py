"""Seeded data of every awkward kind for the tree learners."""

import numpy as np

from ddml_py.learners.base import Controls


def mixed_controls(rng, rows, width):
    makers = [
        lambda: rng.normal(size=rows),
        lambda: rng.integers(0, 2, rows),
        lambda: rng.poisson(3, rows),
        lambda: rng.normal(size=rows).round(1),
        lambda: rng.random(rows) < 0.05,
        lambda: np.full(rows, 2.5),
        lambda: rng.normal(size=rows) * (rng.random(rows) < 0.8) + rng.integers(0, 4, rows) * 6e-8,
    ]
    return np.asfortranarray(np.column_stack([makers[k]() for k in rng.integers(0, 7, width)]), dtype=float)


def make_target(rng, x, kind):
    signal = x[:, 0] + np.sin(x[:, -1]) + rng.normal(size=len(x))
    return {
        "float32": signal.astype(np.float32),
        "counts": signal.round(),
        "dollars": (signal * 3e4).round(),
        "binary": signal > np.median(signal),
        "class": signal > np.median(signal),
    }[kind].astype(float)


def predicted(method, x, job):
    return method.predict(Controls(np.asfortranarray(x)), [job])[0].values
