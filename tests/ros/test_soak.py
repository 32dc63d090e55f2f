"""Run with `scripts/test -m soak -s`."""

import random
from collections import Counter

import numpy as np
import psutil
import pytest

from foveanet_ros import Segmenter, Settings
from foveanet_ros.message_fields import image_fields
from foveanet_ros.sample import render
from foveanet_ros.topics import IMAGE

CAMERAS = ("front", "rear", "left", "right")
SIZES = ((320, 240), (241, 179), (414, 125), (180, 320))
OUTPUTS = ("segmentation", "segmentation_refined", "fovea")
ROUNDS, WARM_UP = 5000, 1000  # Each round sends a good frame from every camera.


class Driver:
    """A camera that now and then changes size, sends rubbish, sends two frames at once, or restarts."""

    def __init__(self, probe, node, name, scenes, tally):
        self.camera = probe.camera(node, name)
        self.probe, self.scenes, self.tally, self.dice = probe, scenes, tally, random.Random(name)
        self.size, self.clock, self.starts, self.sent = SIZES[CAMERAS.index(name)], 0, 0, {}
        for output in OUTPUTS:
            self.camera.listen(output)

    def play(self):
        from foveanet_ros.ros.messages import make

        roll = self.dice.random()
        if roll < 0.002:
            self.tally["camera restarts"] += 1
            topic = self.camera.publisher.topic_name
            self.probe.node.destroy_publisher(self.camera.publisher)
            self.camera.publisher = self.probe.publisher(topic, IMAGE)
            self.clock, self.starts = 0, self.starts + 1
        elif roll < 0.02:
            self.tally["size changes"] += 1
            self.size = self.dice.choice([size for size in SIZES if size != self.size])
        elif roll < 0.06:
            self.tally["bad frames"] += 1
            fault = self.dice.choice([{"encoding": "16UC1"}, {"step": 1}, {"width": 0}, {"height": 10**6}])
            self.camera.send(make(IMAGE, **image_fields(self.scenes[self.size][0][0], "rgb8") | fault), self.tick())
        elif roll < 0.1:
            self.send()
        self.send()

    def tick(self):
        self.clock += 1
        return self.clock, self.starts

    def send(self):
        self.tally["good frames"] += 1
        stamp = self.tick()
        self.sent[stamp] = picture, _ = self.dice.choice(self.scenes[self.size])
        self.camera.send(picture, stamp)

    def answered(self):
        return all(self.camera.outputs.values())

    def check(self):
        for name, messages in self.camera.outputs.items():
            for message in messages:
                assert message.header.frame_id == f"{self.camera.name}_optical"
                picture, expected = self.sent[message.header.stamp.sec, message.header.stamp.nanosec]
                if name == "fovea":
                    assert message.roi.width == expected.fovea.width
                else:
                    mask = np.frombuffer(message.data, np.uint8).reshape(picture.shape[:2])
                    assert np.array_equal(mask, expected.mask if name == "segmentation" else expected.refined)
            self.tally["outputs checked"] += len(messages)
            messages.clear()


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_four_unruly_cameras_for_twenty_thousand_frames(probe, start_node, tiny_model):
    # The fast path's masks do not depend on earlier frames, so each can be held to its frame pixel for pixel.
    with Segmenter(Settings(model=tiny_model, mode="fast", backend="cpu", precision="fp32")) as segmenter:
        pictures = {size: [render(40 * index, *size).image for index in range(4)] for size in SIZES}
        scenes = {size: [(one, segmenter.segment(one)) for one in some] for size, some in pictures.items()}
    node, tally = start_node(mode="fast", cameras=list(CAMERAS)), Counter()
    drivers = [Driver(probe, node, name, scenes, tally) for name in CAMERAS]
    memory = []
    for number in range(ROUNDS):
        if number % 400 == 399:
            tally["node pauses"] += 1
            assert probe.transition(node, "deactivate") and probe.transition(node, "activate")
        probe.wait(
            lambda: all(driver.answered() for driver in drivers),
            meanwhile=lambda: [driver.play() for driver in drivers if not driver.answered()],
            period=0.5,
        )
        for driver in drivers:
            driver.check()
        memory.append(psutil.Process(node.process.pid).memory_info().rss)

    print([int(np.median(memory[n : n + 100]) / 1e6) for n in range(0, ROUNDS, 250)])
    # Each change of size moves the heap by several percent, up or down, so both means span dozens of changes.
    before, after = np.mean(memory[WARM_UP : WARM_UP + 1000]), np.mean(memory[-1000:])
    print(dict(tally), f"memory {before / 1e6:.1f} MB after warm-up, {after / 1e6:.1f} MB at the end")
    assert tally["good frames"] >= 20_000
    assert after < 1.02 * before
    assert node.stop() == 0 and "[ERROR]" not in node.log
