import cv2
import numpy as np
import pytest

from foveanet_ros.topics import IMAGE

OK, WARN = 0, 1


@pytest.fixture(scope="module")
def node(running_node):
    # No /clock ever comes, as with a paused bag. Diagnostics must not stop with it.
    cameras = ["camera", "missing", "mistyped", "strict"]
    strict = {"/strict/image_raw": {"subscription": {"reliability": "reliable"}}}
    with running_node(mode="fast", cameras=cameras, warn_after=0.3, use_sim_time=True, qos_overrides=strict) as node:
        yield node


def says(words):
    return lambda status: status["level"] == WARN and words in status["message"]


def test_a_healthy_camera_reports_its_figures_under_simulated_time(probe, node, street):
    camera, noise = probe.camera(node), np.random.default_rng(0)
    camera.segment(street)
    status = camera.status(lambda status: status["level"] == OK, lambda: camera.send(noise.permutation(street)))
    assert (status["message"], status["mode"], status["backend"]) == ("OK", "fast", "cpu")
    assert 0 < float(status["output rate (Hz)"]) < 25 and 0 < float(status["input rate (Hz)"]) < 25
    assert (
        0 < float(status["latency p50 (ms)"]) <= float(status["latency p90 (ms)"]) <= float(status["latency p99 (ms)"])
    )

    camera.send(camera.publisher.msg_type())
    status = camera.status(says("Refused a frame. The frame is empty"))
    assert (status["frames refused"], status["frames failed"]) == ("1", "0")
    assert int(status["frames received"]) == sum(
        int(status[f"frames {how}"]) for how in ("segmented", "dropped", "refused")
    )


def test_a_frozen_picture_then_a_covered_lens_then_a_blur_then_a_stalled_driver(probe, node, street):
    camera = probe.camera(node)
    camera.status(says("frozen"), lambda: camera.send(street))
    camera.status(says("lens is covered"), lambda: camera.send(np.zeros_like(street)))
    blurred, noise = cv2.GaussianBlur(street, (0, 0), 5), np.random.default_rng(0)
    camera.status(says("out of focus"), lambda: camera.send(blurred + noise.integers(0, 2, street.shape, np.uint8)))
    camera.status(says("has stalled"))
    assert node.log.count("lens is covered") == 1


def test_a_silent_topic_names_its_likely_cause(probe, node):
    from rclpy.qos import qos_profile_sensor_data

    probe.publisher("/other/image_color", IMAGE)
    missing = probe.camera(node, "missing", topic="/unrelated")
    mistyped = probe.camera(node, "mistyped", type_name="sensor_msgs/msg/PointCloud2")
    strict = probe.camera(node, "strict", qos=qos_profile_sensor_data)
    status = missing.status(says("/other/image_color"))
    assert "No frames on /missing/image_raw: nothing publishes it" in status["message"]
    assert "/foveanet/" not in status["message"]
    mistyped.status(says("it carries sensor_msgs/msg/PointCloud2"))
    strict.status(says("qos_overrides"))


def test_a_first_frame_may_be_late_and_one_that_the_ego_mask_does_not_fit_is_refused(
    probe, start_node, street, tmp_path
):
    cv2.imwrite(str(tmp_path / "wide.png"), np.tri(90, 160, -60, np.uint8))
    ego = {"ego_mask": str(tmp_path / "wide.png")}
    node = start_node("patient", mode="fast", cameras=["late"], late=ego, warn_after=0.1, startup_grace=600)
    camera = probe.camera(node, "late")
    assert camera.status()["level"] == OK
    camera.status(says("is 160x90, another shape than the 320x240 frame"), lambda: camera.send(street))
    assert camera.segment(street[:180]).height == 180
    camera.status(says("has stalled"))
