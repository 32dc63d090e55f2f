"""The heartbeat that Nav2's lifecycle manager expects of each node that it has activated."""

from uuid import uuid4

from rclpy.node import Node
from rclpy.publisher import Publisher

from foveanet_ros.ros.messages import is_installed, message_type

STATUS = "bond/msg/Status"
TIMEOUT = 4.0  # Nav2's default. The message carries it only for people to read.


class Bond:
    """Nav2 installs the bond's message but not bondpy, and a node that outlives its manager need only send."""

    def __init__(self, node: Node, period: float) -> None:
        self._node, self._period = node, period
        self._instance = ""
        self._publisher: Publisher | None = None
        if is_installed(STATUS):
            self._publisher = node.create_publisher(message_type(STATUS), "bond", 5)

    def start(self) -> None:
        self._instance = str(uuid4())
        self.beat()

    def beat(self) -> None:
        """Call it once a period."""
        self._send(active=True)

    def end(self) -> None:
        self._send(active=False)
        self._instance = ""

    def _send(self, active: bool) -> None:
        if self._publisher is None or not self._instance:
            return
        status = message_type(STATUS)(
            id=self._node.get_name(),
            instance_id=self._instance,
            active=active,
            heartbeat_timeout=TIMEOUT,
            heartbeat_period=self._period,
        )
        status.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(status)
