"""The cases that test R's random stream itself."""

import re
from collections.abc import Iterator

from ddml_py import Stream
from ddml_py.streams.folds import glmnet_folds, r_folds
from parity.cases import Case
from parity.figures import Figure, figures


def handles(case: Case) -> bool:
    return case.id.startswith("r-stream-") and "ranger" not in case.id


def run(case: Case) -> Iterator[Figure]:
    settings, stream = case.settings, Stream(case.settings["seed"], "r")
    sizes = [int(number) for number in re.findall(r"\d+", case.command)]
    draws = {
        "runif": lambda: stream.uniforms(sizes[0]),
        "rnorm": lambda: stream.normals(sizes[0]),
        "sample": lambda: stream.sample(sizes[0], sizes[-1]) + 1,
        "cv.glmnet folds": lambda: glmnet_folds(stream, settings["n"], settings["nfolds"]) + 1,
        "ddml folds": lambda: r_folds(stream, settings["n"], settings["sample_folds"]) + 1,
    }
    return figures("values", case.expect["values"], draws[case.command.partition("(")[0]]())
