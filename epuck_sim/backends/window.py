"""The visuals of PyBullet's window. They do not affect the physics."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import pybullet

from epuck_sim.backends.simulator import Robot
from epuck_sim.geometry import compute_outline
from epuck_sim.meshes import GREY_LEVELS, WALL_COLOUR, Vertex, triangulate_floor
from epuck_sim.trials import Trial

_WALL_HEIGHT = 0.03  # low enough not to occlude the robot
_VERTICES_PER_MESH = 6000
_LED_ON_COLOUR, _LED_OFF_COLOUR = (1.0, 0.1, 0.1, 1.0), (0.1, 0.75, 0.35, 1.0)


class Window:
    """The camera tracks the first robot, at the angle and distance that the user sets."""

    def __init__(self, client_id: int) -> None:
        self._client_id = client_id
        self._visual_bodies: list[int] = []
        self._colours: dict[int, tuple[float, ...]] = {}
        for feature in pybullet.COV_ENABLE_GUI, pybullet.COV_ENABLE_SHADOWS:
            pybullet.configureDebugVisualizer(feature, 0, physicsClientId=client_id)
        self._initial_camera: tuple[float, ...] | None = 0.8, 0, -55  # distance, yaw and pitch

    def remove_visuals(self) -> None:
        """Call this before `restoreState`: the saved state contains no visual bodies."""
        self._colours.clear()
        while self._visual_bodies:
            pybullet.removeBody(self._visual_bodies.pop(), physicsClientId=self._client_id)

    def add_visuals(self, trial: Trial, robots: Collection[int]) -> None:
        """Hide every body except `robots`, and add visual bodies for the arena."""
        for index in range(pybullet.getNumBodies(self._client_id)):
            if (body := pybullet.getBodyUniqueId(index, self._client_id)) not in robots:
                pybullet.changeVisualShape(
                    body, -1, rgbaColor=(0,) * 4, physicsClientId=self._client_id
                )
        floor: list[list[Vertex]] = [[] for _ in GREY_LEVELS]
        for vertices, colour in triangulate_floor(trial):
            floor[colour] += vertices
        for vertices, shade in zip(floor, GREY_LEVELS, strict=True):
            self._add_mesh(vertices, (shade,) * 3)
        faces = (
            face for shape in trial.world.walls.shapes for face in pairwise(compute_outline(shape))
        )
        quads = ([(*end, z) for end in face for z in (-0.01, _WALL_HEIGHT)] for face in faces)
        two_sided_indices = 0, 1, 2, 2, 1, 3, 2, 1, 0, 3, 1, 2
        self._add_mesh([quad[i] for quad in quads for i in two_sided_indices], WALL_COLOUR)
        for lamp in trial.world.lamps:
            self._add_visual(
                pybullet.GEOM_SPHERE, (1, 0.85, 0.2), (lamp.x, lamp.y, 0.15), radius=0.05
            )

    def update_view(self, robots: Sequence[Robot], bodies: Sequence[int]) -> None:
        """Centre the camera on the first robot, and colour red each robot with an LED on."""
        for robot, body in zip(robots, bodies, strict=True):
            colour = _LED_ON_COLOUR if any(robot.command.leds) else _LED_OFF_COLOUR
            if self._colours.get(body) != colour:
                self._colours[body] = colour
                pybullet.changeVisualShape(
                    body, -1, rgbaColor=colour, physicsClientId=self._client_id
                )
        pose = robots[0].pose
        *_, yaw, pitch, distance, _ = pybullet.getDebugVisualizerCamera(self._client_id)
        camera, self._initial_camera = self._initial_camera or (distance, yaw, pitch), None
        pybullet.resetDebugVisualizerCamera(*camera, (pose.x, pose.y, 0), self._client_id)

    def _add_mesh(self, vertices: list[Vertex], colour: Sequence[float]) -> None:
        for first in range(0, len(vertices), _VERTICES_PER_MESH):
            chunk = vertices[first : first + _VERTICES_PER_MESH]
            mesh = {"indices": list(range(len(chunk))), "normals": [(0, 0, 1)] * len(chunk)}
            self._add_visual(pybullet.GEOM_MESH, colour, (0, 0, 0), vertices=chunk, **mesh)

    def _add_visual(
        self, shape_type: int, colour: Sequence[float], position: Sequence[float], **shape: object
    ) -> None:
        visual_shape = pybullet.createVisualShape(
            shape_type,
            rgbaColor=(*colour, 1),
            specularColor=(0, 0, 0),
            physicsClientId=self._client_id,
            **shape,
        )
        self._visual_bodies.append(
            pybullet.createMultiBody(
                baseVisualShapeIndex=visual_shape,
                basePosition=position,
                physicsClientId=self._client_id,
            )
        )
