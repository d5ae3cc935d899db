"""Which data is read in parts, and which plans can run on it."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ddml_py.data.read import PARQUET
from ddml_py.dml.plan import Plan
from ddml_py.errors import import_extra
from ddml_py.formula.roles import Roles
from ddml_py.learners.spec import LearnerSpec
from ddml_py.partitioned.parts import is_dask_frame
from ddml_py.partitioned.survey import roles_of

DENSE_VALUES = 2**26
"""Sparse controls with up to this many values are made dense."""
MEMORY_SHARE = 0.25
"""A Parquet file is read whole if its values take no more than this share of the memory."""
_ALWAYS_WHOLE = 2**26
_BLOCK_BYTES = "64MiB"
UNPENALISED = ("ols", "reg", "logit", "glm")


def large_frame(data: Any, plan: Plan) -> Any:
    """The data as a frame to be read in parts, or None if it is best read whole."""
    if not isinstance(data, pd.DataFrame):
        return _lazy_frame(data)
    values = len(data) * sum(map(_is_sparse, data.dtypes)) if data.size > DENSE_VALUES else 0
    if values <= DENSE_VALUES or plan.auto or unsupported(plan) or not all(map(is_linear, specs_of(plan))):
        return None
    return data if len(data) * len(sparse_controls(roles_of(plan, data), data)) > DENSE_VALUES else None


def _lazy_frame(data: Any) -> Any:
    """The data as a Dask frame, if it is one or is a Parquet file or folder that does not fit; else None."""
    if is_dask_frame(data):
        return data
    if not isinstance(data, str | os.PathLike):
        return None
    path = Path(data).expanduser()
    files = sorted(path.rglob("*.parquet")) if path.is_dir() else [path] * path.is_file()
    if not files or files[0].suffix.lower() not in PARQUET:
        return None
    parquet = import_extra("pyarrow.parquet", "parquet")
    try:
        size = sum(8 * each.num_rows * each.num_columns for each in map(parquet.read_metadata, files))
    except (OSError, ValueError):
        return None  # The reader names the cause.
    if size <= _ALWAYS_WHOLE or size <= MEMORY_SHARE * _least_memory():
        return None
    frames = import_extra("dask.dataframe", "dask")
    return frames.read_parquet(path, split_row_groups="adaptive", blocksize=_BLOCK_BYTES)


def _least_memory() -> int:
    """Of this machine, and of each worker of the caller's Dask cluster."""
    import psutil

    limits = [psutil.virtual_memory().total]
    if distributed := sys.modules.get("distributed"):
        try:
            workers = distributed.default_client().scheduler_info()["workers"].values()
        except ValueError:  # There is no cluster.
            workers = []
        limits += [worker["memory_limit"] for worker in workers if worker["memory_limit"]]
    return int(min(limits))


def is_linear(spec: LearnerSpec) -> bool:
    return not (spec.outside or spec.pipeline) and (spec.name in UNPENALISED or spec.traits.tuned)


def specs_of(plan: Plan) -> list[LearnerSpec]:
    return [spec for calls in plan.learners.values() for call in calls for spec in call.members]


def unsupported(plan: Plan) -> list[str]:
    splitting, stage = plan.splitting, plan.last_stage
    stacked = any(
        (len(calls) > 1 or call.voteweights) and len(call.members) > 1
        for calls in plan.learners.values()
        for call in calls
    )
    asked = {
        f"model={plan.model!r}": plan.model not in ("partial", "iv", "interactive"),
        "fixed effects": plan.formula.effects,
        f"missing={plan.missing!r}": plan.missing != "drop",
        "two-way clusters": len(stage.cluster) > 1,
        f"vce={stage.vce!r}": stage.vce not in ("robust", "hc0", *["cr2", "jackknife"] * bool(stage.cluster)),
        "any stack but the short one": stacked or any(kind != "ss" for kind in plan.stacking),
        "a stack with a constant": {"ols", "ridge"} & set(plan.stacking.get("ss", ())),
        "a learner with controls of its own": any(spec.x is not None for spec in specs_of(plan)),
        "a learner that takes a frame": any(spec.frame for spec in specs_of(plan)),
        "folds other than columns": splitting.folds is not None or splitting.norandom,
        "spec, rep, allcombos or crossfit_seed": any(
            [stage.spec, stage.rep, stage.allcombos, splitting.crossfit_seed]
        ),
        **dict.fromkeys(replace(plan, options=plan.options | {"normalize": None}).additions, True),
    }
    return [name for name, applies in asked.items() if applies]


def _is_sparse(kind: Any) -> bool:
    return isinstance(kind, pd.SparseDtype) and kind.fill_value == 0


def sparse_controls(roles: Roles, frame: pd.DataFrame) -> tuple[str, ...]:
    """The controls that are sparse columns, and that no other term reads."""
    terms = [term for some in roles.columns.values() for term in some]
    read = {name for term in terms if not term.plain for name in term.variables}
    plain = (term.variables[0] for term in roles.columns["controls"] if term.plain)
    kinds = frame.dtypes.to_dict()
    return tuple(name for name in plain if name not in read and _is_sparse(kinds[name]))
