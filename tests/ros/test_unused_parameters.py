import logging

import pytest

from foveanet_ros import FoveaNetError

DECLARED = [
    "mode",
    "cameras",
    "camera.topic",
    "qos_overrides./camera/image_raw.subscription.reliability",
    "qos_overrides./foveanet/camera/overlay.publisher.depth",
    "qos_overrides./foveanet/camera/color.publisher.depth",
]
FAST = "{ros__parameters: {mode: fast}}"


@pytest.fixture
def outcome(ros, caplog):
    """The error or else the warnings of a check in `unused_parameters`."""
    from foveanet_ros.node import unused_parameters

    def run(check, *arguments):
        caplog.set_level(logging.WARNING)
        try:
            getattr(unused_parameters, check)(*arguments)
        except FoveaNetError as error:
            return f"error: {error}"
        return "".join(f"warning: {message}" for message in caplog.messages) or "fine"

    return run


@pytest.mark.parametrize(
    ("text", "node", "expected"),
    [
        (f"/foveanet: {FAST}", "/foveanet", "fine"),
        (f"foveanet: {FAST}", "/foveanet", "fine"),
        (f"/**: {FAST}", "/car/foveanet", "fine"),
        (f"/*/foveanet: {FAST}", "/car/foveanet", "fine"),
        (f"/**/foveanet: {FAST}", "/foveanet", "fine"),
        (f"car:\n  foveanet: {FAST}", "/car/foveanet", "fine"),
        (f"foveanet_front: {FAST}\nfoveanet_rear: {FAST}", "/foveanet_rear", "fine"),
        (f"/**: {FAST}\nplanner: {{ros__parameters: {{mode: a, speed: 1}}}}", "/foveanet", "fine"),
        (f"foveanet_node: {FAST}", "/foveanet", "error"),
        (f"segmenter: {FAST}", "/foveanet", "error"),
        (f"foveanet: {FAST}", "/car/foveanet", "error"),
        (f"/*: {FAST}", "/car/foveanet", "error"),
        (f"/**: {{ros__parameters: {{use_sim_time: true}}}}\nfoveanet_ros: {FAST}", "/foveanet", "error"),
        (f"/**: {FAST}\nfoveanet_front: {FAST}", "/foveanet_rear", "warning"),
        ("planner: {ros__parameters: {speed: 1}}", "/foveanet", "warning"),
    ],
)
def test_a_file_for_another_node_name(outcome, tmp_path, text, node, expected):
    (file := tmp_path / "robot.yaml").write_text(text)
    said = outcome("check_node_names", ["--ros-args", "--params-file", str(file)], node, DECLARED)
    assert said.startswith(expected)
    assert expected == "fine" or (str(file) in said and f"Write {node} or /**" in said)


def test_a_rule_for_another_node_name(outcome):
    assert (
        outcome("check_node_names", ["-p", "foveanet:mode:=fast", "-p", "mode:=a:b"], "/foveanet", DECLARED) == "fine"
    )
    assert outcome("check_node_names", ["-p", "foveanet_node:mode:=fast"], "/foveanet", DECLARED).startswith("error")


@pytest.mark.parametrize(
    ("key", "expected", "words"),
    [
        ("/camera/image_raw.subscription.reliability", "fine", ""),
        ("/camera/image_raw.subscription.reliabilty", "error", "takes subscription.reliability"),
        ("/camera/image_raw.subscriber.reliability", "error", "takes subscription.reliability"),
        ("/camera/image_raw.publisher.reliability", "error", "takes subscription.reliability"),
        ("/camera/image_raw.reliability", "error", "takes subscription.reliability"),
        ("camera/image_raw.subscription.reliability", "error", "full name"),
        ("/foveanet/camera/overlya.publisher.depth", "error", "Did you mean the topic /foveanet/camera/overlay?"),
        ("/camera/image_raw.subscription.deadline", "warning", "takes subscription.reliability"),
        ("/foveanet/camera/colors.publisher.depth", "warning", "no such topic"),
        ("/spare/image_raw.subscription.reliability", "warning", "no such topic"),
    ],
)
def test_a_qos_key_that_has_no_effect(outcome, key, expected, words):
    said = outcome("check_qos_overrides", [f"qos_overrides.{key}"], DECLARED, ["colors"])
    assert said.startswith(expected) and words in said


def test_a_misspelt_qos_overrides(outcome):
    said = outcome("check_names", ["qos_override./camera/image_raw.subscription.reliability"], DECLARED)
    assert said.startswith("error") and "Did you mean qos_overrides?" in said
