"""Small calls that compile the kernels which the automatic procedure reaches last."""

import numpy as np

from ddml_py.adaptive.boosting import Booster, Growth
from ddml_py.adaptive.network import Trainer
from ddml_py.adaptive.sample import Aims, Sample

_ROWS = 100


def grow_trees() -> None:
    sample, random = _sample(), np.random.default_rng(0)
    Booster(sample, 0, sample.targets[0], random, Growth(2, 0.1)).grow(1).predict(sample.columns)


def train_network() -> None:
    sample, random = _sample(), np.random.default_rng(0)
    Trainer(sample, sample.targets, np.ones(2), np.ones(1), random).train(1, 64, 0.01).predict(sample.columns)


def _sample() -> Sample:
    values, no = np.random.default_rng(0).random((3, _ROWS), np.float32), np.zeros(2, bool)
    return Sample(values[:2], values[2:], Aims(no[:1], no[:1]), np.ones(_ROWS, np.float32), no)
