import re

import pytest
import yaml

from foveanet_ros import GroundSettings
from foveanet_ros.resources import resource
from foveanet_ros.topics import TOPICS


@pytest.fixture(scope="module")
def node(running_node):
    overrides = {
        "/foveanet/camera/fovea": {"publisher": {"reliability": "best_effort"}},
        "/remapped": {"subscription": {"reliability": "best_effort"}},
    }
    arguments = ("--params-file", resource("config") / "foveanet.yaml", "-r", "/camera/image_raw:=/remapped")
    with running_node(arguments=arguments, qos_overrides=overrides, spare={"topic": "/spare"}) as node:
        yield node


@pytest.fixture
def names(ros):
    from foveanet_ros.node.parameters import NodeSettings

    return [*NodeSettings.model_fields, "camera.topic", "camera.ego_mask"]


def test_each_has_a_description_and_each_number_a_range(probe, node, names):
    from rcl_interfaces.srv import DescribeParameters

    described = probe.call("/foveanet/describe_parameters", DescribeParameters, names=names).descriptors
    assert [entry.name for entry in described if entry.description and entry.additional_constraints] == names
    assert {entry.name for entry in described if entry.floating_point_range} == {
        "deadline",
        "aim_timeout",
        "warn_after",
        "max_age",
        "startup_grace",
    }


def test_mode_and_refine_change_live(probe, node, street):
    camera = probe.camera(node, topic="/remapped")
    assert camera.segment(street, "info", "segmentation_refined", "boxes")[0].mode == "accurate"
    assert probe.set_parameter(node, "mode", "fast").successful
    info, _ = camera.step(street, "info", "segmentation_refined")
    assert info.mode == "fast"

    assert probe.set_parameter(node, "refine", False).successful
    unrefined = camera.step(street, "info").header
    assert probe.set_parameter(node, "refine", True).successful
    assert probe.set_parameter(node, "mode", "accurate").successful
    camera.step(street, "segmentation_refined", "boxes")
    assert not camera.answers(unrefined, "segmentation_refined")
    assert not camera.answers(info.header, "boxes"), "an empty list would claim that the road is clear"


def test_other_changes_are_refused_with_a_reason(probe, node):
    for name, value, reason in (
        ("backend", "tensorrt", "deactivate and clean up first"),
        ("camera.topic", "/other", "deactivate and clean up first"),
        ("cameras", ["front"], "when the node starts"),
        ("mode", "quick", "'accurate', 'fast' or 'auto'"),
        ("mode", None, "cannot be deleted"),
        ("deadline", 100, "less than or equal to 10"),
        ("deadline", float("nan"), "deadline"),
    ):
        result = probe.set_parameter(node, name, value)
        assert not result.successful and reason in result.reason, name
    assert probe.set_parameter(node, "backend", "cpu").successful, "as when a whole file is loaded again"


def test_qos_can_be_overridden(probe, node, street):
    probe.camera(node, topic="/remapped").segment(street)
    [output] = probe.node.get_publishers_info_by_topic("/foveanet/camera/fovea")
    [source] = probe.node.get_subscriptions_info_by_topic("/remapped")
    assert output.qos_profile.reliability.name == source.qos_profile.reliability.name == "BEST_EFFORT"


def test_a_camera_that_is_left_out_is_noted(probe, node):
    probe.wait(lambda: "spare.topic is not used: `cameras` does not list spare" in node.log)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"mode": "quick"}, "'accurate', 'fast' or 'auto' (got 'quick')"),
        ({"camera": {"ego_maks": "a.png"}}, "Did you mean camera.ego_mask?"),
        ({"cameras": ["front", "front"]}, "a name of its own"),
        ({"camera": {"topic": "/front camera"}}, "camera.topic"),
        ({"camera": {"ego_mask": "absent.png"}}, "Cannot read the ego mask absent.png"),
        ({"model": "absent"}, "No model in absent"),
        ({"qos_overrides": {"/wrong/camera/fovea": {"publisher": {"reliability": "sure"}}}}, "camera/fovea"),
        ({"qos_overrides": {"/camera/image_raw": {"subscription": {"reliabilty": "reliable"}}}}, "reliabilty"),
        ({"arguments": ("-p", "foveanet:mode:=fast")}, "sets parameters for /foveanet, but this node is /wrong"),
    ],
    ids=["mode", "misspelt", "twins", "topic", "ego mask", "model", "qos", "qos key", "node name"],
)
def test_a_wrong_start_ends_with_one_message(probe, start_node, parameters, message):
    node = start_node("wrong", **parameters)
    probe.wait(lambda: node.process.poll() is not None)
    [error] = [line for line in node.log.splitlines() if "[INFO]" not in line]
    assert message in error
    assert node.process.returncode == 1


def test_the_parameter_file_holds_every_default(ros):
    from foveanet_ros.node.parameters import NodeSettings

    [section] = yaml.safe_load((resource("config") / "foveanet.yaml").read_text()).values()
    ground = GroundSettings().model_dump(exclude={"costs"})
    frames = {name: ground.pop(name) for name in ("base_frame", "odom_frame")}
    assert section["ros__parameters"] == NodeSettings().model_dump() | {"model": "", "ground": ground} | frames


def test_the_reference_page_lists_every_topic_and_parameter(names):
    rows = re.findall(r"^\| `([^`]+)`", resource("docs").joinpath("node.md").read_text(), re.MULTILINE)
    assert {*TOPICS, *(name.replace("camera.", "<name>.") for name in names)} <= set(rows)
