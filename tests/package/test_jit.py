import gc
import os
import subprocess
import sys

import pytest
from numba.core.errors import TypingError

from ddml_py.call_stack import roomy
from ddml_py.jit import folded, kernel, subkernel, summing

CALLER = """
from ddml_py.jit import kernel
from kernels.callee import step

@kernel
def run(value):
    return step(value)

print(run(3), len(run.stats.cache_hits))
"""
CALLEE = "from ddml_py.jit import subkernel\n\n@subkernel\ndef step(value):\n    return value + {}\n"


def test_the_cache_survives_upgrades_damage_and_a_full_disk(tmp_path):
    (folder := tmp_path / "kernels").mkdir()
    (folder / "caller.py").write_text(CALLER)

    def run(step=None, first=""):
        if step:
            (folder / "callee.py").write_text(CALLEE.format(step))
        code = f"import sys; sys.path.append({str(tmp_path)!r}); {first}import kernels.caller"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, "-Bc", code], capture_output=True, text=True, env=environment)
        return done.stdout.strip() or done.stderr

    assert [run(1), run(), run(2)] == ["4 0", "4 1", "5 0"]
    [stored] = tmp_path.rglob("*.nbc")
    stored.write_bytes(stored.read_bytes()[:1000])
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    assert [run(first=full), run(), run()] == ["5 0", "5 0", "5 1"]


def test_loading_a_kernel_imports_none_of_the_compilers_library(tmp_path):
    code = "import sys, ddml_py; ddml_py.Stream(1).uniforms(9); print('numba.np.arraymath' in sys.modules)"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = [subprocess.check_output([sys.executable, "-c", code], env=environment) for _ in range(2)]
    assert [each.strip() for each in printed] == [b"True", b"False"]


def test_a_subkernel_raises_through_its_kernel():
    @subkernel
    def checked(value):
        if value < 0:
            raise ValueError("negative")
        return 2 * value

    run = kernel(lambda value: checked(value) + 1)
    run._cache.disable()
    assert run(3) == 7
    with pytest.raises(ValueError, match="negative"):
        run(-3)


@pytest.mark.parametrize("collecting", [False, True])
def test_a_failed_compilation_leaves_the_collector_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(TypingError):
            kernel(lambda value: value.missing)(1)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def test_calls_under_a_roomy_function_map_no_more_stack():
    resource = pytest.importorskip("resource")

    def descend(depth):
        return depth and 1 + descend(depth - 1)

    @roomy
    def page_faults():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert {descend(500) for _ in range(2000)} == {500}
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert page_faults() < 2000  # Without room, each descent takes several.


def test_a_folded_subkernel_rounds_alike_whoever_compiles_it_first():
    less_square = folded(lambda total, value: total - value * value)
    loose = summing(lambda total, value: less_square(total, value))
    first, second = kernel(lambda a, b: loose(a, b)), kernel(lambda a, b: less_square(a, b))
    for each in (first, second):
        each._cache.disable()
    first(0.0, 0.0)
    assert second(0.1 * 0.1, 0.1) == 0  # A fused multiply and add would leave the square's rounding.
