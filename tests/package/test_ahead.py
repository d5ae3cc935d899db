import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import psutil
import pytest

import ddml_py
from ddml_py.dml import first_stage
from ddml_py.kernel_cache import KernelCache

KERNELS = """
import os, time
from pathlib import Path
from ddml_py.ahead import report
from ddml_py.jit import kernel

@kernel
def early(value):
    return value + 1

@kernel
def late(value):
    return value * 2

def begun():
    Path("draft").write_text(str(os.getpid()))
    Path("draft").replace("begun")

def await_child():
    for _ in range(6000):
        if Path("begun").exists():
            return
        time.sleep(0.01)

def slowly():
    save = late._cache.save_overload
    late._cache.save_overload = lambda *both: (begun(), time.sleep(1), save(*both))
    late(1)

def dying():
    late._cache.save_overload = lambda *_: (begun(), time.sleep(1), os._exit(1))
    late(1)

def endless():
    begun()
    while True:
        report("")
        time.sleep(0.1)
"""
SCRIPT = """
import psutil, time
from ddml_py import parallel
from ddml_py.ahead import compiling_ahead
from kernels import *

parallel._cores = lambda: 2
{first}
with compiling_ahead([{trial}], {n_jobs}):
    early(1)
    if children := len(psutil.Process().children()):
        await_child()
    {then}
    print(late(4), children, len(late.stats.cache_hits), end=" ")
print(len(psutil.Process().children()))
"""


@pytest.fixture
def start(tmp_path):
    """Starts a script with no guard of `__main__`."""
    (tmp_path / "kernels.py").write_text(KERNELS)

    def started(trial, n_jobs=2, first="", then=""):
        (tmp_path / "script.py").write_text(SCRIPT.format(trial=trial, n_jobs=n_jobs, first=first, then=then))
        root = str(Path(ddml_py.__file__).parents[1])
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": root}
        command = [sys.executable, "script.py"]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)

    return started


def test_the_caller_takes_a_childs_kernel_and_a_full_cache_starts_none(start):
    assert [start("slowly").communicate()[0] for _ in range(2)] == ["8 1 1 0\n", "8 0 1 0\n"]


def test_a_full_disk_costs_only_time(start):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert start("slowly", first=full).communicate()[0] == "8 1 0 0\n"


def test_the_caller_compiles_what_a_child_dies_on(start):
    assert start("dying").communicate()[0] == "8 1 0 0\n"


@pytest.mark.parametrize(
    "options",
    [
        {"n_jobs": 1},
        {"first": "parallel._cores = lambda: 1"},
        {"first": "import sys; sys.frozen = True"},
        {"first": "import sys; sys.executable = 'missing/python'"},
    ],
)
def test_the_caller_can_work_alone(start, options):
    assert start("slowly", **options).communicate()[0] == "8 0 0 0\n"


@pytest.mark.skipif(os.name == "nt", reason="It sends POSIX signals.")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_no_child_outlives_the_caller(start, tmp_path, name):
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with start("endless", first=heeding, then="time.sleep(60)") as caller:
        while not (tmp_path / "begun").exists():
            assert caller.poll() is None
            time.sleep(0.01)
        child = psutil.Process(int((tmp_path / "begun").read_text()))
        caller.send_signal(getattr(signal, name))
    with pytest.raises(psutil.NoSuchProcess):
        for _ in range(3000):
            if child.status() == psutil.STATUS_ZOMBIE:  # A container may have nobody to collect it.
                raise psutil.NoSuchProcess(child.pid)
            time.sleep(0.01)


@pytest.mark.parametrize(
    "learners", ["auto", *(["rlasso", name] for name in ("lassocv", "rf", "gradboost", "glmnet", "ranger"))]
)
def test_trials_call_kernels_as_the_fit_does(monkeypatch, learners):
    def fit():
        ddml_py.ddml("y ~ d | a + b + c", data, learners=learners, kfolds=2, seed=1, n_jobs=1)

    def recording(name, kernel):
        def call(*arguments):
            calls.add((name, *map(numba.typeof, arguments)))
            return kernel(*arguments)

        return call

    data = pd.DataFrame(np.random.default_rng(3).normal(size=(400, 5)), columns=[*"ydabc"])
    trials, calls = [], set()
    monkeypatch.setattr(first_stage, "compiling_ahead", lambda given, _: nullcontext(trials.extend(given)))
    fit()
    for trial in (first := trials.copy()):
        trial()
    for module in [module for name, module in sys.modules.items() if name.startswith("ddml_py.")]:
        for name, value in list(vars(module).items()):
            if isinstance(getattr(value, "_cache", None), KernelCache):
                monkeypatch.setattr(module, name, recording(name, value))
    for trial in first:
        trial()
    tried, calls = calls, set()
    fit()
    assert tried
    assert tried <= calls
