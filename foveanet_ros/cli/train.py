"""Trains a model from a recipe. Run it again to resume, or under torchrun to use several GPUs."""

import argparse
import logging
import os
from pathlib import Path

from foveanet_ros.cli.options import needs_extra
from foveanet_ros.training.recipe import Recipe, find_recipe

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="A YAML file, or the name of a recipe that ships.")
    parser.add_argument("--output", type=Path, required=True, metavar="RUN", help="A new folder, or a run to resume.")
    parser.add_argument("--stages", nargs="+", default=(), metavar="STAGE", help="Run only these. (default: all)")
    parser.add_argument("--start-from", metavar="MODEL", help="A model folder or a run, shipped, pretrained or random.")
    add_data(parser)


def add_data(parser: argparse.ArgumentParser) -> None:
    text = "Where the recipe's data sets are. (default: beside a recipe file, or else the current folder)"
    parser.add_argument("--data", type=Path, metavar="DIR", help=text)


def open_recipe(name: str, data: Path | None) -> tuple[Recipe, Path]:
    """Also returns the folder that its data sets are relative to."""
    path = find_recipe(name)
    return Recipe.load(path), data or (path.parent if Path(name).expanduser().is_file() else Path())


def run(arguments: argparse.Namespace) -> int:
    recipe, root = open_recipe(arguments.recipe, arguments.data)
    if arguments.start_from:
        recipe = recipe.model_copy(update={"start_from": arguments.start_from})
    with needs_extra("train"):
        from foveanet_ros.training.run import train

    record = train(recipe, root, arguments.output, arguments.stages)
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, the others end while the first still validates.
        return 0
    if discarded := [name for name, stage in record.finished.items() if stage.discarded]:
        logger.warning(
            "These stages ended worse than they began, and changed nothing: %s. Try a lower `rate`, more steps "
            "or more data, in another --output. For a few frames, use `foveanet adapt`.",
            ", ".join(discarded),
        )
    else:
        logger.info("Trained. Next: foveanet export %s --output MODEL", arguments.output)
    return 0
