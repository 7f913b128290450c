"""The rules of docs/architecture.md."""

import ast
import re
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from tests.support.commands import ROOT

PACKAGE = ROOT / "hf_detect"
LAYERS = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs/architecture.md").read_text().split("\n## ")[0], re.M)


def imports():
    """Return the modules that each module imports, wherever in it the import stands."""
    imported = {}
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        names = imported.setdefault(".".join(parts).removesuffix(".__init__"), set())
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(parts[:-1]))
                names |= {f"{module}.{alias.name}" for alias in node.names}
    return {
        module: {name if name in imported else name.rpartition(".")[0] or name for name in names}
        for module, names in imported.items()
    }


def layer_of(module):
    """`errors.py` lies under every package but `model`."""
    part = module.split(".")[1]
    return LAYERS.index(part) if part in LAYERS else len(LAYERS) - 1.5


def test_imports_point_down_and_form_no_cycle():
    assert set(LAYERS) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert {path.name for path in PACKAGE.glob("*.py")} == {"__init__.py", "__main__.py", "errors.py"}
    ours = {module: {name for name in names if name.startswith("hf_detect")} for module, names in imports().items()}
    del ours["hf_detect"], ours["hf_detect.__main__"]
    assert not [(module, name) for module in ours for name in ours[module] if layer_of(name) < layer_of(module)]
    TopologicalSorter(ours).prepare()


def test_the_code_that_travels_needs_only_what_transformers_brings():
    needed = {name for module, names in imports().items() if module.startswith("hf_detect.model.") for name in names}
    outside = {name.split(".")[0] for name in needed if not name.startswith("hf_detect.model.")}
    # A model does without py3langid where it is missing.
    assert outside - sys.stdlib_module_names == {"numpy", "torch", "transformers", "py3langid"}
