import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


OUTER = {"figures", "kernels", "validation"}


def imported_by(paths):
    """The modules and packages, directly under perfmodel, that these files import."""
    found = set()
    for node in (x for path in paths for x in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            found |= {tuple(f"{start}{x.name}".split(".")[:2]) for x in node.names}
    return {x[1] for x in found if x[0] == "perfmodel" and len(x) > 1}


def sources(*folders):
    return [path for folder in folders for path in ROOT.glob(f"{folder}/**/*.py")]


def test_the_core_imports_neither_the_harness_nor_figures_nor_the_command_line():
    packages = [x.parent for x in ROOT.glob("perfmodel/*/__init__.py")]
    core = sources(*(f"perfmodel/{x.name}" for x in packages if x.name not in {*OUTER, "_cli"}))
    found = imported_by([*core, *ROOT.glob("perfmodel/[_a-z][a-z]*.py")])

    assert {"_demand", "_timing", "_simulator"} <= found
    assert not found & {*OUTER, "_cli"}


def test_the_outer_folders_import_only_downwards():
    assert imported_by(sources("kernels")) == set()
    assert not imported_by(sources("validation")) & {"figures", "_cli"}
    assert imported_by(sources("figures")) & {"validation", "_cli"} == {"validation"}


def test_predicting_loads_no_heavy_library():
    script = (
        "import sys, perfmodel; perfmodel.predict('gemm_tile', 'h100-sxm', m=1, k=1, n=1); "
        "print([x for x in ('scipy', 'matplotlib', 'perfmodel.validation') if x in sys.modules])"
    )

    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "[]\n"
