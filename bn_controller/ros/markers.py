"""Drawing in rviz. Everything is in the fixed frame, so it shows without tf."""

from collections.abc import Callable, Iterable, Sequence

from geometry_msgs.msg import Point, Pose, Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from bn_controller.ros.node import Node
from bn_controller.ros.topics import FIXED_FRAME, LATCHED, build_pose

FRAME_PERIOD = 0.1

# Three panels in a row on the floor plane, outside the shipped arenas.
PANEL_Y, PANEL_RADIUS = -3.0, 1.4
NETWORK_X, CLOSE_UP_X, CURVE_X = 3.0, 8.0, 12.8
TEXT_HEIGHT = 0.2


def create_colour(red: float, green: float, blue: float, alpha: float = 1.0) -> ColorRGBA:
    return ColorRGBA(r=float(red), g=float(green), b=float(blue), a=float(alpha))


WHITE, YELLOW = create_colour(1, 1, 1), create_colour(1, 0.85, 0.2)
GREY, DARK_GREY = create_colour(0.55, 0.58, 0.62), create_colour(0.3, 0.32, 0.36)
RED, ORANGE = create_colour(1, 0.1, 0.1), create_colour(1, 0.55, 0.1)
GREEN, BLUE = create_colour(0.1, 0.75, 0.35), create_colour(0.2, 0.55, 1)


def create_shape_marker(
    name: str, marker_type: int, pose: Pose, size: Sequence[float], rgba: ColorRGBA
) -> Marker:
    """A cube, cylinder or sphere. rviz can hide markers by `name`."""
    x, y, z = map(float, size)
    marker = Marker(ns=name, type=marker_type, pose=pose, scale=Vector3(x=x, y=y, z=z), color=rgba)
    marker.header.frame_id = FIXED_FRAME
    return marker


def create_point_marker(
    name: str,
    marker_type: int,
    points: Iterable[Iterable[float]],
    width: float,
    rgba: ColorRGBA,
    z: float = 0.0,
) -> Marker:
    """Lines or spheres through points (x, y)."""
    size = (width,) * 3 if marker_type == Marker.SPHERE_LIST else (width, 0, 0)
    marker = create_shape_marker(name, marker_type, build_pose(0, 0, z=z), size, rgba)
    marker.points = [Point(x=float(x), y=float(y)) for x, y in points]
    if len(marker.points) < (1 if marker_type == Marker.SPHERE_LIST else 2):
        marker.action = Marker.DELETE  # rviz would report too few points as an error
    return marker


def create_text_marker(name: str, text: str, x: float, y: float, rgba: ColorRGBA = WHITE) -> Marker:
    size = 0.35 * TEXT_HEIGHT, 0, TEXT_HEIGHT  # rviz2 takes the first as the width of a space
    marker = create_shape_marker(name, Marker.TEXT_VIEW_FACING, build_pose(x, y, z=0.1), size, rgba)
    marker.text = text
    return marker


def create_title_marker(name: str, text: str, x: float) -> Marker:
    """The heading of the panel at `x`."""
    return create_text_marker(name, text, x, PANEL_Y + 1.3 * PANEL_RADIUS)


class MarkerPublisher:
    """Publishes the markers that `draw` returns, while the topic has a subscriber.

    If `live`, it publishes every `FRAME_PERIOD`; otherwise only after `clear_markers`.
    """

    def __init__(
        self, node: Node, topic: str, draw: Callable[[], list[Marker]], live: bool = True
    ) -> None:
        self._publisher = node.create_publisher(MarkerArray, topic, 5 if live else LATCHED)
        self._draw, self._live, self._outdated = draw, live, True
        node.create_steady_timer(FRAME_PERIOD, self._publish_markers)

    def clear_markers(self) -> None:
        """Delete all markers with the next frame, which may have different ones."""
        self._outdated = True

    def _publish_markers(self) -> None:
        if not ((self._live or self._outdated) and self._publisher.get_subscription_count()):
            return
        markers = self._draw()
        for marker_id, marker in enumerate(markers):
            marker.id = marker_id
        if self._outdated:
            delete_all = Marker(action=Marker.DELETEALL)
            delete_all.header.frame_id = FIXED_FRAME
            markers, self._outdated = [delete_all, *markers], False
        self._publisher.publish(MarkerArray(markers=markers))
