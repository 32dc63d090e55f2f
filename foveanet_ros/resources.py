"""Finds the folders that ship with the package, such as `engines` and `msg`."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def resource(name: str) -> Path:
    """An installed package holds them under `share`; a checkout, beside the package."""
    installed = _PACKAGE / "share"
    return (installed if installed.is_dir() else _PACKAGE.parent) / name
