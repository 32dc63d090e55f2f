"""Options that several commands share."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args, get_origin

from foveanet_ros.errors import FoveaNetError, FrameError
from foveanet_ros.frame import check_size
from foveanet_ros.settings import Settings


def add_settings(parser: argparse.ArgumentParser, *names: str) -> None:
    """Adds an option for each named field of `Settings`, or for all of them."""
    for name in names or Settings.model_fields:
        field = Settings.model_fields[name]
        text = f"{field.description}" + ("" if field.default is None else f" (default: {field.default})")
        if field.annotation is bool:
            parser.add_argument(f"--{name}", action=argparse.BooleanOptionalAction, help=text)
        else:
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else None
            parser.add_argument(f"--{name}", choices=choices, help=text)


def read_settings(arguments: argparse.Namespace) -> Settings:
    given = {name: getattr(arguments, name, None) for name in Settings.model_fields}
    return Settings(**{name: value for name, value in given.items() if value is not None})


def add_rename(parser: argparse.ArgumentParser) -> None:
    """`dict(arguments.rename)` is what `DataSet` takes."""
    text = "Read the labels' class OLD as the model's NEW, or ignore it if NEW is null. Repeatable."
    parser.add_argument("--rename", type=_renaming, action="append", default=[], metavar="OLD=NEW", help=text)


def _renaming(text: str) -> tuple[str, str | None]:
    old, _, new = map(str.strip, text.rpartition("="))
    if not old or not new:
        raise argparse.ArgumentTypeError(f"{text!r} is not two names, such as lorry=vehicle")
    return old, None if new == "null" else new


def camera_size(text: str) -> tuple[int, int]:
    """An argparse type: `1920x1080` gives the width and the height."""
    if not (match := re.fullmatch(r"(\d+)[xX×](\d+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 1920x1080")
    width, height = map(int, match.groups())
    try:
        check_size(width, height)
    except FrameError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return width, height


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps a command's optional imports, to say how to install them."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FoveaNetError(
            f"This needs {error.name}. In the project's folder, run: pip install '.[{extra}]'"
        ) from None
