"""Sends best-effort frames from a child process to this one, and prints how many arrived whole.

Usage: large_frames.py WIDTH HEIGHT [VARIABLE=VALUE for this process alone]
"""

import os
import subprocess
import sys
import time

import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Empty

FRAMES = 10
size = int(sys.argv[1]) * int(sys.argv[2]) * 3


def connect(out_type, out_topic, out_qos, in_type, in_topic, in_qos):
    rclpy.init(args=[])
    node, received = rclpy.create_node(out_topic), []
    node.create_subscription(in_type, in_topic, received.append, in_qos)
    return node, node.create_publisher(out_type, out_topic, out_qos), received


def send():
    """Each frame waits for its receipt, so a busy computer loses none. Tiny ones go first, until discovery is done."""
    node, camera, receipts = connect(Image, "frames", qos_profile_sensor_data, Empty, "receipts", 10)
    while not receipts:
        camera.publish(Image())
        rclpy.spin_once(node, timeout_sec=0.5)
    frame = Image()
    frame.data.frombytes(bytes(size))
    for _ in range(FRAMES):
        receipts.clear()
        camera.publish(frame)
        give_up = time.monotonic() + 10
        while not receipts:
            if time.monotonic() > give_up:
                return
            rclpy.spin_once(node, timeout_sec=0.1)


def receive():
    sender = subprocess.Popen([sys.executable, *sys.argv[:3], "send"])
    os.environ.update(setting.split("=") for setting in sys.argv[3:])
    node, receipts, frames = connect(Empty, "receipts", 10, Image, "frames", qos_profile_sensor_data)
    whole = 0
    while sender.poll() is None:
        rclpy.spin_once(node, timeout_sec=0.1)
        while frames:
            whole += len(frames.pop().data) == size
            receipts.publish(Empty())
    print(f"{whole} of {FRAMES}")


if __name__ == "__main__":
    send() if sys.argv[3:] == ["send"] else receive()
