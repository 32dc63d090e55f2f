"""A subscription that follows its publishers' type and QoS, so that neither needs a setting."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.media.codecs.messages import VIDEO_TYPES
from foveanet_ros.ros.messages import is_installed, message_type
from foveanet_ros.topics import COMPRESSED_IMAGE

logger = logging.getLogger(__name__)

BEST_AVAILABLE = "best_available"
PACKET_DEPTH = 100  # Only the newest picture is of use, but a video needs each of its packets.


def waiting_messages(subscription: Subscription) -> Iterator[Any]:
    """Takes them as the executor would. Only for the executor's thread."""
    with subscription.handle:
        while taken := subscription.handle.take_message(subscription.msg_type, False):
            yield taken[0]


class Offer(NamedTuple):
    type: str
    reliable: bool = False
    latched: bool = False


def _depth(offer: Offer) -> int:
    return PACKET_DEPTH if offer.type in (COMPRESSED_IMAGE, *VIDEO_TYPES) else 1


class Input:
    """Best effort connects to anything, but without a DDS profile it loses most large frames.

    So this starts as best effort, and turns reliable when every publisher is.
    """

    def __init__(self, node: Node, topic: str, types: Sequence[str], callback: Callable[[Any], None]) -> None:
        """`types` are those that `callback` takes, the likeliest first."""
        self.topic = node.resolve_topic_name(topic)
        self._node, self._name, self._types, self._callback = node, topic, types, callback
        self._reliable = self._override("reliability", "reliable", "best_effort")
        self._latched = self._override("durability", "transient_local", "volatile")
        self._subscriptions: dict[Offer, Subscription] = {}
        self._wanted = Offer(types[0], bool(self._reliable), bool(self._latched))
        self._from_old: deque[Any] = deque()

    def follow(self) -> None:
        """Subscribes, or subscribes anew if the publishers have changed. Call it regularly."""
        if offers := [offer for offer in self._offers() if offer.type in self._types and is_installed(offer.type)]:
            same_type = [offer for offer in offers if offer.type == self._wanted.type] or offers[:1]
            self._wanted = Offer(
                same_type[0].type,
                all(offer.reliable for offer in same_type) if self._reliable is None else self._reliable,
                all(offer.latched for offer in same_type) if self._latched is None else self._latched,
            )
        wanted = self._wanted
        if wanted not in self._subscriptions:
            self._unsubscribe(lambda offer: offer.type != wanted.type)  # DDS allows a topic one type.
            qos = QoSProfile(
                depth=_depth(wanted),
                reliability=ReliabilityPolicy.RELIABLE if wanted.reliable else ReliabilityPolicy.BEST_EFFORT,
                durability=DurabilityPolicy.TRANSIENT_LOCAL if wanted.latched else DurabilityPolicy.VOLATILE,
            )
            # The default handlers slow every turn of the executor, and say less than `why_silent`.
            no_events = SubscriptionEventCallbacks(use_default_callbacks=False)
            try:
                self._subscriptions[wanted] = self._node.create_subscription(
                    message_type(wanted.type),
                    self._name,
                    partial(self._receive, wanted),
                    qos,
                    event_callbacks=no_events,
                )
            except RuntimeError as error:  # Another camera on this topic may still hold the old type.
                logger.warning("Cannot subscribe to %s yet: %s", self.topic, error)

    def close(self) -> None:
        self._unsubscribe(lambda _: True)
        self._from_old.clear()

    def why_silent(self) -> str:
        offers = self._offers()
        if not offers:
            others = [
                topic
                for topic, types in self._node.get_topic_names_and_types()
                if set(types) & set(self._types)
                and self._node.count_publishers(topic)
                and not topic.startswith(f"{self._node.get_fully_qualified_name()}/")
            ]
            choices = f" These have a publisher: {', '.join(sorted(others)[:8])}." if others else ""
            return f"nothing publishes it. Start the camera driver, or correct the topic's name.{choices}"
        if not any(offer.type in self._types for offer in offers):
            return f"it carries {offers[0].type}. Choose a topic of {' or '.join(self._types)}."
        if not any(is_installed(offer.type) for offer in offers):
            package = offers[0].type.partition("/")[0]
            return f"it carries {offers[0].type}. Install and source the package {package}, and restart the node."
        if not any(
            offer.reliable >= self._wanted.reliable and offer.latched >= self._wanted.latched for offer in offers
        ):
            return "its publisher offers less than this topic's qos_overrides ask for. Remove them."
        return "its publisher has stalled or is paused, or DDS is losing large frames. Run `foveanet doctor`."

    def _receive(self, source: Offer, message: Any) -> None:
        # The old subscription serves until the new one delivers, so no message is lost or comes twice.
        if source != self._wanted:
            self._pass_on_from_old(message, source)
            return
        for offer in self._subscriptions.keys() - {source}:
            for waiting in waiting_messages(self._subscriptions[offer]):
                self._pass_on_from_old(waiting, offer)
            self._node.destroy_subscription(self._subscriptions.pop(offer))
        while self._from_old:
            if message == self._from_old.popleft():
                return
        self._callback(message)

    def _pass_on_from_old(self, message: Any, source: Offer) -> None:
        self._from_old.append(message)
        if len(self._from_old) > _depth(source):
            self._from_old.popleft()
        self._callback(message)

    def _unsubscribe(self, condition: Callable[[Offer], bool]) -> None:
        for offer in list(filter(condition, self._subscriptions)):
            self._node.destroy_subscription(self._subscriptions.pop(offer))

    def _offers(self) -> list[Offer]:
        return [
            Offer(
                publisher.topic_type,
                publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE,
                publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL,
            )
            for publisher in self._node.get_publishers_info_by_topic(self.topic)
        ]

    def _override(self, policy: str, stronger: str, weaker: str) -> bool | None:
        """rclpy's own overrides would fix a policy at its first value, so this declares their parameter itself."""
        name = f"qos_overrides.{self.topic}.subscription.{policy}"
        choices = {BEST_AVAILABLE: None, stronger: True, weaker: False}
        description = f"One of {', '.join(choices)}."
        if not self._node.has_parameter(name):
            descriptor = ParameterDescriptor(description=description, read_only=True, dynamic_typing=True)
            self._node.declare_parameter(name, BEST_AVAILABLE, descriptor)
        value = str(self._node.get_parameter(name).value)
        if value not in choices:
            raise FoveaNetError(f"Wrong parameter. {name}: got {value!r}. {description}")
        return choices[value]
