import subprocess
from pathlib import Path


def test_imports_keep_to_the_contracts_in_pyproject():
    linter = subprocess.run(
        ["lint-imports", "--no-cache"], cwd=Path(__file__).parents[1], capture_output=True, text=True
    )
    assert linter.returncode == 0, linter.stdout + linter.stderr
