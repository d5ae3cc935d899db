"""The options of lassopack, which its commands and the `rlasso` learner share."""

from typing import Any

from ddml_py.dofile.estimation import LIST_OPTIONS
from ddml_py.dofile.session import Session
from ddml_py.dofile.syntax import Options
from ddml_py.dofile.words import integer, number, numlist

_SOLVER = "tolopt() tolzero() MAXIter() PREStd sqrt NOCONStant"
RIGOROUS = f"""{_SOLVER} Robust c() c0() gamma() lambda0() LALTernative XDEPendent NUMSim() CORRNumber()
MAXPSIIter() tolpsi() lassopsi CENTer nclust1 pminus()"""
PATH = f"""{_SOLVER} Lambda() ALPha() LCount() LMINRatio() lmax() ADAptive ADATheta() ADALoadings()
Ploadings() UNITLoadings lglmnet ols"""
_WHOLE = """maxiter numsim corrnumber maxpsiiter pminus lcount nfolds alphacount h origin bw ssnumsim
ssgridpoints seed"""
_WORDS = ("lic", "ic", "kernel", "ssmethod", "savefoldvar", "post", "loptions")


def keywords(session: Session, options: Options) -> dict[str, Any]:
    """Stata's options as keywords of the public call."""
    converted: dict[str, Any] = {}
    for name, text in options.items():
        if not text or name in (*LIST_OPTIONS, *_WORDS):
            converted[name] = text or True
        elif name in ("lambda", "alpha"):
            values = numlist(text)
            converted["lambda_" if name == "lambda" else name] = values[0] if len(values) == 1 else values
        elif name.endswith("loadings"):
            converted[name] = session.matrix(text).values.ravel().tolist()
        else:
            converted[name] = integer(text) if name in _WHOLE.split() else number(text)
    return converted
