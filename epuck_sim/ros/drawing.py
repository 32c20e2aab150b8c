"""Arenas and robots as rviz markers."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from bn_controller import epuck
from bn_controller.ros import markers
from bn_controller.ros.markers import create_point_marker, create_shape_marker
from bn_controller.ros.topics import build_pose
from bn_controller.sensors import MESSAGE_SENSOR, Readings
from epuck_sim.backends.simulator import Robot
from epuck_sim.meshes import GREY_LEVELS, WALL_COLOUR, build_polygon, triangulate_floor
from epuck_sim.trials import Trial
from epuck_sim.world.arrays import World

_FLOOR_COLOURS = [markers.create_colour(level, level, level) for level in GREY_LEVELS]
_WALL_RGBA, _WALL_HEIGHT, _WALL_WIDTH = markers.create_colour(*WALL_COLOUR), 0.06, 0.02
_MESSAGE_RGBA, _RING_ANGLES = markers.create_colour(0.56, 0.27, 0.68), np.linspace(0, math.tau, 17)
_MESSAGE_RING = (
    1.6 * epuck.BODY_RADIUS * np.column_stack([np.cos(_RING_ANGLES), np.sin(_RING_ANGLES)])
)
_ZONE_TEXT_SCALE = 0.3  # of the panels' text
_LED_DIRECTIONS = np.column_stack([np.cos(epuck.LED_BEARINGS), np.sin(epuck.LED_BEARINGS)])
_RAY_DIRECTIONS = np.column_stack([np.cos(epuck.IR_BEARINGS), np.sin(epuck.IR_BEARINGS)])


def draw_floor(trial: Trial) -> Marker:
    """The floor, a trial's stripes and the patches, as one mesh so that rviz keeps their order."""
    floor = create_shape_marker(
        "floor", Marker.TRIANGLE_LIST, build_pose(0, 0), (1, 1, 1), markers.WHITE
    )
    for corners, colour in triangulate_floor(trial):
        floor.points += [Point(x=x, y=y, z=z) for x, y, z in corners]
        floor.colors += [_FLOOR_COLOURS[colour]] * len(corners)
    return floor


def draw_fixtures(world: World) -> list[Marker]:
    """Walls, obstacles and lamps."""
    marker_list = []
    for shape in world.walls.shapes:
        pose = build_pose(shape.x, shape.y, math.atan2(shape.uy, shape.ux), _WALL_HEIGHT / 2)
        sides = (2 * (half + shape.radius) for half in (shape.half_length, shape.half_width))
        size = *(side or _WALL_WIDTH for side in sides), _WALL_HEIGHT
        marker_type = Marker.CYLINDER if shape.radius else Marker.CUBE
        marker_list.append(create_shape_marker("walls", marker_type, pose, size, _WALL_RGBA))
    for lamp in world.lamps:
        pose = build_pose(lamp.x, lamp.y, z=0.15)
        marker_list.append(
            create_shape_marker("lamps", Marker.SPHERE, pose, [0.2] * 3, markers.YELLOW)
        )
    return marker_list


def draw_zones(world: World, names: Sequence[str]) -> list[Marker]:
    """The outline and the name of each zone."""
    marker_list = []
    for zone, name in zip(world.zones, names, strict=True):
        points = build_polygon(zone)
        label = markers.create_text_marker("zones", name, zone.x, zone.y, markers.BLUE)
        label.scale.x, label.scale.z = (
            _ZONE_TEXT_SCALE * label.scale.x,
            _ZONE_TEXT_SCALE * label.scale.z,
        )
        outline = create_point_marker(
            "zones", Marker.LINE_STRIP, [*points, points[0]], 0.008, markers.BLUE, z=0.005
        )
        marker_list += [outline, label]
    return marker_list


def draw_path(name: str, points: Iterable[Sequence[float]], colour: ColorRGBA) -> Marker:
    return create_point_marker(name, Marker.LINE_STRIP, points, 0.02, colour, z=0.02)


def draw_robot(robot: Robot, readings: Readings) -> list[Marker]:
    pose = robot.pose
    return _draw_robot_at("robot", robot, readings, (pose.x, pose.y, pose.heading), 1)


def draw_messages(robot: Robot, readings: Readings) -> list[Marker]:
    """A ring around a robot that broadcasts, and a line towards the messages that it hears."""
    message_count, front, right, back, left = readings.neighbours[MESSAGE_SENSOR:]
    direction = 3 * epuck.BODY_RADIUS * np.array([(0, 0), (front - back, left - right)])
    marker_list = []
    for points, is_shown in (_MESSAGE_RING, robot.command.broadcast), (direction, message_count):
        marker = create_point_marker("messages", Marker.LINE_STRIP, points, 0.008, _MESSAGE_RGBA)
        marker.pose = build_pose(robot.pose.x, robot.pose.y, robot.pose.heading, epuck.BODY_HEIGHT)
        marker.action = Marker.ADD if is_shown else Marker.DELETE  # so later IDs stay the same
        marker_list.append(marker)
    return marker_list


def draw_close_up(robot: Robot, readings: Readings, caption: str) -> list[Marker]:
    """The robot enlarged in a panel, since it is too small to inspect at the arena's scale."""
    scale = markers.PANEL_RADIUS / (epuck.BODY_RADIUS + epuck.PROXIMITY_RANGE)
    planar_pose = markers.CLOSE_UP_X, markers.PANEL_Y, robot.pose.heading
    title = markers.create_title_marker("close-up", caption, markers.CLOSE_UP_X)
    return [title, *_draw_robot_at("close-up", robot, readings, planar_pose, scale)]


def _draw_robot_at(
    name: str,
    robot: Robot,
    readings: Readings,
    planar_pose: tuple[float, float, float],
    scale: float,
) -> list[Marker]:
    radius, height = scale * epuck.BODY_RADIUS, scale * epuck.BODY_HEIGHT
    colour = markers.ORANGE if robot.contact else markers.GREEN
    size = 2 * radius, 2 * radius, height
    body = create_shape_marker(
        name, Marker.CYLINDER, build_pose(*planar_pose, height / 2), size, colour
    )

    def draw_part(
        marker_type: int, points: np.ndarray, width: float, colours: list[ColorRGBA]
    ) -> Marker:
        marker = create_point_marker(
            name, marker_type, scale * points, scale * width, markers.WHITE
        )
        marker.pose, marker.colors = build_pose(*planar_pose, height), colours
        return marker

    led_colours = [markers.RED if lit else markers.DARK_GREY for lit in robot.command.leds]
    leds = draw_part(Marker.SPHERE_LIST, epuck.BODY_RADIUS * _LED_DIRECTIONS, 0.013, led_colours)
    ray_lengths = np.minimum(readings.proximity, epuck.PROXIMITY_RANGE)
    ray_ends = epuck.IR_POSITIONS + ray_lengths[:, None] * _RAY_DIRECTIONS
    ray_colours = [
        markers.ORANGE if length < epuck.PROXIMITY_RANGE else markers.BLUE for length in ray_lengths
    ]
    ray_points = np.hstack([epuck.IR_POSITIONS, ray_ends]).reshape(-1, 2)
    rays = draw_part(
        Marker.LINE_LIST, ray_points, 0.003, [colour for colour in ray_colours for _ in range(2)]
    )
    # The ground readings are drawn at the front of the body, which also shows the heading.
    ground_colours = [markers.create_colour(level, level, level) for level in readings.ground]
    ground = draw_part(Marker.SPHERE_LIST, epuck.GROUND_POSITIONS * (0.6, 1), 0.009, ground_colours)
    return [body, leds, rays, ground]
