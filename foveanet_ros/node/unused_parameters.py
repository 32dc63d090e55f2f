"""Finds parameters that were meant for this node, and that ROS 2 would drop without a word."""

import difflib
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from rclpy.qos import QoSPolicyKind

from foveanet_ros.errors import FoveaNetError

logger = logging.getLogger(__name__)

QOS = "qos_overrides"
Sections = dict[str, list[str]]  # The names of parameters, by the node that they are for.


def check_names(given: Collection[str], declared: Collection[str]) -> None:
    """A name far from all of ours may be meant for another node, or for a camera that is left out today."""
    camera_keys = {name.partition(".")[2] for name in declared}
    for name in given:
        if name in declared or name.startswith(f"{QOS}."):
            continue
        prefix, dot, key = name.rpartition(".")
        siblings = [other.rpartition(".")[2] for other in declared if other.rpartition(".")[0] == prefix]
        if meant := _closest(key, siblings):
            raise FoveaNetError(f"There is no parameter {name}. Did you mean {prefix}{dot}{meant}?")
        if _closest(name.partition(".")[0], [QOS]):
            raise FoveaNetError(f"There is no parameter {name}. Did you mean {QOS}?")
        hint = f": `cameras` does not list {prefix}" if prefix and key in camera_keys else ""
        logger.warning("The parameter %s is not used%s.", name, hint)


def check_qos_overrides(given: Collection[str], declared: Collection[str], outputs: Collection[str]) -> None:
    """For when every topic has declared its own. `outputs` names those that some model could publish."""
    choices: dict[str, list[str]] = {}
    for name in declared:
        if name.startswith(f"{QOS}."):
            _, topic, setting = name.split(".", 2)
            choices.setdefault(topic, []).append(setting)
    for name in given:
        if name in declared or not name.startswith(f"{QOS}."):
            continue
        topic, _, setting = name.removeprefix(f"{QOS}.").partition(".")
        if topic not in choices:
            _check_qos_topic(name, topic, choices, outputs)
            continue
        offer = f"{topic} takes {', '.join(sorted(choices[topic]))}."
        side, _, policy = setting.partition(".")
        is_our_side = any(choice.startswith(f"{side}.") for choice in choices[topic])
        if not (is_our_side and policy in (kind.name.lower() for kind in QoSPolicyKind)):
            raise FoveaNetError(f"There is no parameter {name}. {offer}")
        logger.warning("The parameter %s is not used. %s", name, offer)


def _check_qos_topic(name: str, topic: str, ours: Collection[str], outputs: Collection[str]) -> None:
    folder, _, last = topic.rpartition("/")
    siblings = [other.rpartition("/")[2] for other in ours if other.rpartition("/")[0] == folder]
    if not topic.startswith("/"):
        raise FoveaNetError(f"There is no parameter {name}. Give the topic's full name, which starts with a slash.")
    if last not in outputs and (meant := _closest(last, siblings)):
        raise FoveaNetError(f"There is no parameter {name}. Did you mean the topic {folder}/{meant}?")
    logger.warning("The parameter %s is not used: the node has no such topic to override, after remapping.", name)


def check_node_names(arguments: Sequence[str], node: str, declared: Collection[str]) -> None:
    """One file may serve a whole robot, or several of these nodes, so another name alone is no mistake."""
    for source, sections in _sources(arguments):
        applied = {name: keys for name, keys in sections.items() if _addresses(name, node)}
        if any(not name.endswith("*") for name in applied):
            continue
        strays = [name for name, keys in sections.items() if name not in applied and _is_ours(name, keys, declared)]
        problem = (
            f"{source} sets parameters for {', '.join(strays or sections)}, but this node is {node}. "
            f"Write {node} or /** in its place."
        )
        if strays and not any(_is_ours("", keys, declared) for keys in applied.values()):
            raise FoveaNetError(problem)
        if strays or (sections and not applied):
            logger.warning(problem)


def _sources(arguments: Sequence[str]) -> Iterator[tuple[str, Sections]]:
    for flag, value in pairwise(arguments):
        if flag == "--params-file":
            try:
                tree = yaml.load(Path(value).read_bytes(), yaml.BaseLoader)
            except (OSError, yaml.YAMLError):  # rcl's own parser has taken it, and has the last word.
                continue
            yield value, dict(_sections(tree))
        elif flag in ("-p", "--param") and (rule := re.match(r"(\w+):([^:=]+):=", value)):
            yield f"{flag} {value}", {f"/{rule[1]}": [rule[2]]}


def _sections(tree: Any, name: str = "") -> Iterator[tuple[str, list[str]]]:
    for key, branch in tree.items() if isinstance(tree, dict) else ():
        if key == "ros__parameters":
            yield name, list(branch) if isinstance(branch, dict) else []
        else:
            yield from _sections(branch, f"{name}/{key.strip('/')}".rstrip("/"))


def _addresses(name: str, node: str) -> bool:
    wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
    pattern = "".join(wildcards.get(part, f"/{re.escape(part)}") for part in name.split("/")[1:])
    return re.fullmatch(pattern, node) is not None


def _is_ours(name: str, keys: Collection[str], declared: Collection[str]) -> bool:
    """Many nodes have a `mode` or a `model`, so it takes our name, our `cameras`, or nothing but our keys."""
    ours = {key.partition(".")[0] for key in declared} | {QOS}
    given = {key.partition(".")[0] for key in keys} - {"use_sim_time"}
    return "fovea" in name.lower() or "cameras" in given or bool(given - {QOS} and given <= ours)


def _closest(word: str, known: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.75)), None)
