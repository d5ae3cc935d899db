"""The lasso family in R's dialect."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ddml_py.estimators.hdm import effects, instruments, lassos, options
from ddml_py.estimators.inputs import Estimator, Inputs
from ddml_py.streams.stream import DEFAULT_SEED


def _seeded(fit: Callable[[Inputs, Any], Any]) -> Callable[[Inputs, Any], Any]:
    """R has no default seed, so the output and the script must name ours."""

    def run(inputs: Inputs, chosen: Any) -> Any:
        call = replace(inputs.call, seed=DEFAULT_SEED) if inputs.seed is None else inputs.call
        return fit(replace(inputs, call=call), chosen)

    return run


ESTIMATORS = {
    "rlasso": Estimator(options.RlassoOptions, _seeded(lassos.rlasso)),
    "lasso2": Estimator(options.Lasso2Options, lassos.lasso2),
    "cvlasso": Estimator(options.CvlassoOptions, _seeded(lassos.cvlasso), keys=("foldvar",)),
    "pdslasso": Estimator(options.PdslassoOptions, _seeded(effects.pdslasso), lists=("aset",)),
    "ivlasso": Estimator(options.IvlassoOptions, _seeded(instruments.ivlasso)),
}
