import ast
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "fsdet"
LAYERS = """errors files options progress collector startup runtime workers replay config
    geometry data dense adapt modeling checkpoint evaluation inference engine report api cli
    __init__ __main__"""


def test_imports_point_one_way():
    rank = LAYERS.split().index
    wrong = [
        f"{path}: {node.module}"
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom)
        and node.module.startswith("fsdet.")
        and rank(node.module.split(".")[1])
        > rank(path.relative_to(PACKAGE).with_suffix("").parts[0])
    ]
    assert wrong == []
