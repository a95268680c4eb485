import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_core_reaches_the_harness_only_from_the_command_line():
    core = [x for x in ROOT.glob("perfmodel/*.py") if x.name != "__init__.py"]
    for package in ("devices", "exploration", "families", "partitioning", "simulator"):
        core += ROOT.glob(f"perfmodel/{package}/**/*.py")
    imports = {
        node.module
        for path in core
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
    }

    assert "perfmodel.demand" in imports
    assert not [x for x in imports if x.startswith(("perfmodel.validation", "perfmodel.figures"))]


def test_predicting_loads_no_heavy_library():
    script = (
        "import sys, perfmodel; perfmodel.predict('gemm_tile', 'h100-sxm', m=1, k=1, n=1); "
        "print([x for x in ('scipy', 'matplotlib', 'perfmodel.validation') if x in sys.modules])"
    )

    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "[]\n"
