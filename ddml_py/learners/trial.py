"""A fit on random data, whose only use is to compile a method's kernels."""

import numpy as np

from ddml_py.learners.base import Controls, Job, Method

_MOST_ROWS, _MOST_COLUMNS = 4_000, 40


def trial_fit(method: Method, rows: int, columns: int) -> None:
    """The data have about the real shape, by which some methods choose their kernels."""
    rows, columns = min(rows, _MOST_ROWS), min(columns, _MOST_COLUMNS)
    values = np.random.default_rng(0).normal(size=(columns + 1, rows)).T
    target = (values[:, 0] + values[:, -1] > 0).astype(float)  # It suits classifiers too.
    held_out = np.arange(rows) % 5 == 0
    train, count = np.flatnonzero(~held_out), getattr(method, "fold_count", 0)
    folds = np.arange(len(train)) % count if count else None
    method.predict(Controls(values[:, :-1]), [Job(target, train, np.flatnonzero(held_out), 1, None, folds)])
