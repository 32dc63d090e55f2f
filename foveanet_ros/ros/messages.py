"""Builds rclpy messages."""

from functools import cache
from importlib import import_module
from typing import Any


@cache
def message_type(name: str) -> Any:
    """The class for a name such as `sensor_msgs/msg/Image`."""
    module, _, attribute = name.replace("/", ".").rpartition(".")
    return getattr(import_module(module), attribute)


@cache
def is_installed(type_name: str) -> bool:
    try:
        message_type(type_name)
    except (ImportError, AttributeError):
        return False
    return True


def make(type_name: str, /, data: Any = None, **fields: Any) -> Any:
    """`topics.Make` for rclpy."""
    message = message_type(type_name)(**fields)
    if data is not None:
        message.data.frombytes(data)  # Assigning would check the bytes one by one.
    return message
