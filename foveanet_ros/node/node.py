"""The lifecycle node: one model, and any number of cameras."""

import logging
import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import ChangeState
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.loaded_model import Model
from foveanet_ros.node.bond import Bond
from foveanet_ros.node.camera import Camera
from foveanet_ros.node.clock import PolledClock
from foveanet_ros.node.log import RosHandler
from foveanet_ros.node.parameters import Parameters
from foveanet_ros.node.shared_topics import SharedTopics
from foveanet_ros.ros.messages import make, message_type
from foveanet_ros.segmenter import Segmenter
from foveanet_ros.topics import CLASSES, LABEL_INFO, TOPICS, classes_message, label_info_message

logger = logging.getLogger(__name__)

FOLLOW_PERIOD = 0.2  # Also how soon the executor wakes to see a signal, and the bond's heartbeat.
REPORT_PERIOD = 1.0
JOIN_SECONDS = 1.0
SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class FoveaNetNode(LifecycleNode):
    """Configuring loads the model and makes the publishers. Activating subscribes to the cameras."""

    def __init__(self) -> None:
        super().__init__("foveanet")
        package_logger = logging.getLogger("foveanet_ros")
        package_logger.handlers, package_logger.propagate = [RosHandler(self)], False
        package_logger.setLevel(logging.INFO)
        self.parameters = Parameters(self)
        self._segmenter: Segmenter | None = None
        self._shared: SharedTopics | None = None
        self._latched: list[Publisher] = []
        self._cameras: list[Camera] = []
        self._active = False
        self._polled_clock = PolledClock(self)
        self._bond = None if self.parameters.settings.autostart else Bond(self, FOLLOW_PERIOD)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # A paused simulation must not silence the diagnostics.
        self.create_timer(FOLLOW_PERIOD, self._follow, clock=steady)
        self.create_timer(REPORT_PERIOD, self._report, clock=steady)
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = _refusing_invalid_transitions(service.callback)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._segmenter = Segmenter(self.parameters.settings)
            _describe(self._segmenter.model)
            self._shared = SharedTopics(self, self.parameters, self._segmenter.model)
            for name in self.parameters.cameras:
                camera = Camera(self, name, self.parameters, self._segmenter, self._polled_clock, self._shared)
                self._cameras.append(camera)
            self.parameters.check_qos_overrides()
            self._latch(LABEL_INFO, "~/label_info", label_info_message(self._segmenter.manifest, make))
            self._latch(CLASSES, "~/classes", classes_message(self._segmenter.manifest, make))
        except Exception as error:  # rclpy would swallow it without a word.
            self.get_logger().error(str(error) if isinstance(error, FoveaNetError) else repr(error))
            self.release()
            return FAILURE
        self.parameters.in_use = True
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        if self._shared:
            self._shared.activate()
        for camera in self._cameras:
            camera.activate()
        self._active = True
        if self._bond:
            self._bond.start()
        topics = ", ".join(self.resolve_topic_name(camera.topic) for camera in self.parameters.cameras.values())
        logger.info("Segmenting %s in mode %s.", topics, self.parameters.settings.mode)
        return SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._active = False
        if self._bond:
            self._bond.end()
        for camera in self._cameras:
            camera.deactivate()
        if self._shared:
            self._shared.deactivate()
        return SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.release()
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def release(self) -> None:
        """Undoes configuring, from any state. Waits only briefly for a frame that is under way."""
        cameras, self._cameras, self._active = self._cameras, [], False
        if self._bond:
            self._bond.end()
        for camera in cameras:
            camera.close()
        if self._shared:
            self._shared.close()
        if self._segmenter is not None:
            self._segmenter.close()  # This ends the builds that workers may be waiting for.
        give_up = time.monotonic() + JOIN_SECONDS
        for camera in cameras:
            camera.worker.join(max(give_up - time.monotonic(), 0))
        while self._latched:
            self.destroy_publisher(self._latched.pop())
        self._segmenter = self._shared = None
        self.parameters.in_use = False

    def _latch(self, type_name: str, topic: str, message: Any) -> None:
        qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._latched.append(self.create_publisher(message_type(type_name), topic, qos))
        self._latched[-1].publish(message)

    def _follow(self) -> None:
        for camera in self._cameras:
            if camera.worker.fatal_error:
                raise camera.worker.fatal_error
        self._polled_clock.now()  # Keeps the node's own clock current between frames.
        if self._bond:
            self._bond.beat()
        if self._active and self._shared:
            self._shared.follow(mounts_need_tf=any(camera.ground.needs_tf for camera in self._cameras))
            for camera in self._cameras:
                camera.follow()

    def _report(self) -> None:
        if self._active and self._shared:
            report = DiagnosticArray(status=[*(camera.status() for camera in self._cameras), *self._shared.statuses()])
            report.header.stamp = self.get_clock().now().to_msg()
            self._diagnostics.publish(report)


def _describe(model: Model) -> None:
    logger.info("Loaded the model %s. Its terms: %s", model.manifest.name, model.manifest.terms_text)
    if lacking := [name for name, topic in TOPICS.items() if not topic.is_served_by(model.outputs)]:
        logger.info("It cannot serve these topics, so they are not published: %s.", ", ".join(lacking))


def _refusing_invalid_transitions(change_state: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """rclpy lets a request such as configuring an active node end the process."""

    def refuse_or_change(request: Any, response: Any) -> Any:
        try:
            return change_state(request, response)
        except RuntimeError:
            logger.warning("Refused a lifecycle transition that the current state does not have.")
            return ChangeState.Response(success=False)

    return refuse_or_change
