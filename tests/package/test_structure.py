import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import ddml_py

PACKAGE = Path(ddml_py.__file__).parent
ROWS = [
    "errors arrays jit vectors kernel_cache linking ahead call_stack files foreign_names options parallel "
    "dialects",
    *("streams", "linear", "data", "formula", "learners", "lasso", "trees", "adaptive", "crossfit"),
    "inference",
    *("models", "commands", "dml", "partitioned", "staggered", "heterogeneity", "storage", "report", "api"),
    "__init__",
    "dofile",
    "cli __main__",
]
ROW_OF = {name: number for number, row in enumerate(ROWS) for name in row.split()}


def imported_names(path):
    """Every dotted name that the file imports from the package, in its functions too."""
    if path == PACKAGE / "__init__.py":  # Only type checkers run its imports.
        return
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [f"{alias.name}.__init__" for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name for name in names if name.startswith("ddml_py."))


def imported_parts(path):
    return [name.split(".")[1] for name in imported_names(path)]


def test_no_modules_import_each_other():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {
        module: {
            name if name in paths else name.rpartition(".")[0]
            for name in imported_names(path)
            if name != "ddml_py.__version__"
        }
        for module, path in paths.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(paths)


def test_each_row_imports_only_from_rows_above():
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {part}"
        for path in PACKAGE.rglob("*.py")
        for part in imported_parts(path)
        if part != "__version__"
        and ROW_OF[part] > ROW_OF[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    ]
    assert not wrong


@pytest.mark.parametrize(
    "code",
    [
        "import ddml_py",
        "from ddml_py.cli import main; main(['fit', '--help'], standalone_mode=False)",
        "from ddml_py import ddml, regress, read, table",
    ],
)
def test_slow_libraries_load_only_when_used(code):
    slow = {"numba", "sklearn", "pyfixest", "statsmodels", "formulaic", "matplotlib"}
    slow |= {"scipy.stats", "scipy.optimize", "ddml_py.api.cate"}
    script = f"{code}\nimport sys\nsys.exit(' '.join({slow} & set(sys.modules)) or 0)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_every_public_name_loads():
    assert all(getattr(ddml_py, name) for name in ddml_py.__all__)


def test_editors_see_every_public_name():
    tree = ast.parse((PACKAGE / "__init__.py").read_text(encoding="utf-8"))
    assert sorted(node.asname for node in ast.walk(tree) if getattr(node, "asname", None)) == ddml_py.__all__


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(ddml_py.DDMLError, match=r"pip install .*\[lightgbm\]"):
        ddml_py.ddml("y ~ d | x", learners="lightgbm")


def test_the_engine_names_no_model():
    from ddml_py.models.catalogue import MODELS

    words = {*MODELS, *(model.__name__ for model in MODELS.values())}
    for path in (path for folder in ("crossfit", "inference") for path in (PACKAGE / folder).glob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        used = {node.id for node in nodes if isinstance(node, ast.Name)}
        used.discard("partial")  # That of functools.
        used |= {node.value for node in nodes if isinstance(node, ast.Constant)}
        assert not used & words, path


def test_only_the_dialects_test_a_dialects_name():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "dialects.py"}:
        tests = (
            n for n in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(n, ast.Compare)
        )
        for test in tests:
            sides = [ast.unparse(side) for side in (test.left, *test.comparators)]
            named = any(side.endswith((".program", "dialect")) for side in sides)
            assert not (named and {"'stata'", "'r'"} & set(sides)), f"{path}: {ast.unparse(test)}"
