"""Doubly robust scores. `arm` is 0/1, and `propensity` its probability given the controls."""

from ddml_py.arrays import FloatArray


def contrast(
    values: FloatArray, arm: FloatArray, propensity: FloatArray, fitted0: FloatArray, fitted1: FloatArray
) -> FloatArray:
    """The score of the average difference between arms."""
    corrections = arm * (values - fitted1) / propensity - (1 - arm) * (values - fitted0) / (1 - propensity)
    return fitted1 - fitted0 + corrections


def contrast_on_treated(
    values: FloatArray, arm: FloatArray, propensity: FloatArray, fitted0: FloatArray
) -> FloatArray:
    """The score of the difference in arm 1, times that arm's share."""
    return (arm - (1 - arm) * propensity / (1 - propensity)) * (values - fitted0)
