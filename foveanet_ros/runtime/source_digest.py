"""Tells when the code that built or checked an engine has changed."""

import ast
import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_FOLLOWED = "foveanet_ros.runtime."


@cache
def source_digest(module: str) -> str:
    """Of a module and of all that it imports from the runtime. Comments and layout do not count."""
    trees: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in trees:
            trees[name], imports = _read(name)
            pending += imports
    return hashlib.sha256(repr(sorted(trees.items())).encode()).hexdigest()[:16]


def _read(module: str) -> tuple[str, list[str]]:
    spec = find_spec(module)
    assert spec and spec.origin
    tree = ast.parse(Path(spec.origin).read_bytes())
    imports = [node.module or "" for node in tree.body if isinstance(node, ast.ImportFrom)]
    return ast.dump(tree), [name for name in imports if name.startswith(_FOLLOWED)]
