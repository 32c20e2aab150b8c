"""The PyBullet backend: a wheeled body with motors, friction, contacts and ray casts."""

import math
from itertools import pairwise

import numpy as np
import pybullet

from bn_controller.common.arrays import Floats
from bn_controller.common.files import get_config_path
from bn_controller.common.jit import specialise_kernel
from bn_controller.epuck import AXLE, BODY_RADIUS, IR_HEIGHT, WHEEL_RADIUS
from epuck_sim.backends.motion import resolve_collisions
from epuck_sim.backends.simulator import Simulator
from epuck_sim.backends.window import Window
from epuck_sim.geometry import Pose, compute_clearance, compute_outline
from epuck_sim.world.arrays import RAY_LENGTH, WALL_HEIGHT

URDF = get_config_path("urdf", "epuck.urdf")

_BODY, _WHEELS, _CASTERS = -1, (0, 1), 2  # link indices
_RAYS, _SOLID, _FLOOR, _UNDERCARRIAGE = 1, 2, 4, 8  # collision groups; PyBullet's rays are in 1
_STALL_TORQUE = 0.008  # N m
_CONTACT_TIME_STEP = 0.01  # s: one step of 0.1 s would penetrate a wall by 3.5 mm
_MAX_STEP_ROTATION = 0.05  # rad: a step translates along its initial heading
_TYRE_FRICTION = 2.3  # slips at about the stall torque; with more, the heading drifts at a wall
_FACES_PER_MESH = 2000  # PyBullet limits a mesh's vertices
_RAY_ORIGIN_OFFSET = 0.01  # m behind the sensor: a ray that starts inside a wall misses it


class BulletSimulator(Simulator):
    _client_id = -1  # `__del__` also runs after an interrupted `__init__`

    def __init__(self, tick: float, window: bool = False) -> None:
        super().__init__(tick)
        self._client_id = pybullet.connect(pybullet.GUI if window else pybullet.DIRECT)
        self._window = Window(self._client_id) if window else None
        self._bodies: list[int] = []
        self._scene_key: tuple[int, bytes] | None = None  # the robot count and the walls
        self._initial_state_id, self._substep_count = 0, 0
        self._height = 0.0  # of a body's centre of mass

    def close(self) -> None:
        if self._client_id >= 0 and pybullet.isConnected(physicsClientId=self._client_id):
            pybullet.disconnect(physicsClientId=self._client_id)
        self._client_id = -1  # PyBullet reuses the id for the next client

    __del__ = close

    def _reset_bodies(self) -> None:
        if self._window:
            self._window.remove_visuals()
        scene_key = len(self.robots), np.asarray(self.world.walls.shapes).tobytes()
        if scene_key != self._scene_key:
            self._build_scene()
            self._scene_key = scene_key
        # Setting only the poses would keep the previous trial's contacts, which alter results.
        pybullet.restoreState(self._initial_state_id, physicsClientId=self._client_id)
        self._rays, self._body_robot_pairs = [], list(zip(self._bodies, self.robots, strict=True))
        for body, robot in self._body_robot_pairs:
            self._set_pose(body, robot.pose)
            # PyBullet expects rays in the frame of the body's centre of mass.
            parameters, height = robot.trial.robot_parameters, np.full(8, IR_HEIGHT - self._height)
            sensors = np.column_stack([parameters.ray_x, parameters.ray_y, height])
            directions = np.column_stack([parameters.ray_cos, parameters.ray_sin, np.zeros(8)])
            endpoints = sensors - _RAY_ORIGIN_OFFSET * directions, sensors + RAY_LENGTH * directions
            self._rays.append([points.tolist() for points in endpoints])
        pybullet.performCollisionDetection(self._client_id)  # updates the broadphase for ray casts
        self._compute_clearance = specialise_kernel(compute_clearance, self.world.walls, 0.0, 0.0)
        self._update_clearances()
        if self._window:
            self._window.add_visuals(self.robots[0].trial, self._bodies)
            self._window.update_view(self.robots, self._bodies)

    def _cast_rays(self, index: int, rays: Floats) -> None:
        rays.fill(math.inf)
        if self._clearances[index] < RAY_LENGTH:
            body = self._bodies[index]
            hits = pybullet.rayTestBatch(
                *self._rays[index], parentObjectUniqueId=body, physicsClientId=self._client_id
            )
            for sensor, (target, _, fraction, _, _) in enumerate(hits):
                if target >= 0 and target != body:
                    length = fraction * (RAY_LENGTH + _RAY_ORIGIN_OFFSET)
                    rays[sensor] = max(length - _RAY_ORIGIN_OFFSET, 0)

    def _move_bodies(self) -> None:
        closing_speed = max_angular_speed = 0.0
        for robot in self.robots:
            closing_speed += abs(robot.velocity[0])
            max_angular_speed = max(max_angular_speed, abs(robot.velocity[1]))
        contact_possible = min(self._clearances) < self.tick * closing_speed + 1e-3
        contact_step_count = math.ceil(self.tick / _CONTACT_TIME_STEP) if contact_possible else 1
        rotation_step_count = 1 + int(max_angular_speed * self.tick / _MAX_STEP_ROTATION)
        self._set_substep_count(max(contact_step_count, rotation_step_count))
        for body, robot in self._body_robot_pairs:
            speed, angular_speed = robot.velocity
            left, right = speed - angular_speed * AXLE / 2, speed + angular_speed * AXLE / 2
            pybullet.setJointMotorControlArray(
                body,
                _WHEELS,
                pybullet.VELOCITY_CONTROL,
                targetVelocities=(left / WHEEL_RADIUS, right / WHEEL_RADIUS),
                forces=(_STALL_TORQUE, _STALL_TORQUE),
                physicsClientId=self._client_id,
            )
        for _ in range(self._substep_count):
            pybullet.stepSimulation(self._client_id)
        for body, robot in self._body_robot_pairs:
            (x, y, _), (i, j, k, w) = pybullet.getBasePositionAndOrientation(body, self._client_id)
            heading = math.atan2(2 * (w * k + i * j), 1 - 2 * (j * j + k * k))
            previous, robot.pose = robot.pose, Pose(x, y, math.cos(heading), math.sin(heading))
            robot.contact = contact_possible and self._has_contact(body)
            if contact_possible:  # contacts are soft: other robots can push a body through a wall
                pose, penetrated = resolve_collisions(self.world.walls, previous, robot.pose)
                if penetrated:
                    robot.pose, robot.contact = pose, True
                    self._set_pose(body, pose)
        self._update_clearances()
        if self._window:
            self._window.update_view(self.robots, self._bodies)

    def _set_pose(self, body: int, pose: Pose) -> None:
        position = pose.x, pose.y, self._height
        orientation = pybullet.getQuaternionFromEuler((0, 0, pose.heading))
        pybullet.resetBasePositionAndOrientation(body, position, orientation, self._client_id)

    def _has_contact(self, body: int) -> bool:
        points = pybullet.getContactPoints(body, linkIndexA=_BODY, physicsClientId=self._client_id)
        return any(
            distance <= 0 or force > 0 for *_, distance, force in (point[:10] for point in points)
        )

    def _update_clearances(self) -> None:
        """Compute each body's clearance. Ray casts and short time steps need a small one."""
        self._clearances, walls = [], self.world.walls
        for robot in self.robots:
            distance = self._compute_clearance(walls, robot.pose.x, robot.pose.y)
            for other in self.robots:
                if other is not robot:
                    centre_distance = math.dist(robot.pose[:2], other.pose[:2])
                    distance = min(distance, centre_distance - BODY_RADIUS)
            self._clearances.append(distance - BODY_RADIUS)

    def _set_substep_count(self, count: int) -> None:
        """Set the time step. Call this first: a motor's impulse limit is torque times time step.

        PyBullet's `numSubSteps` would apply a whole tick's impulse limit in every substep, and
        keep a rounding remainder in a time accumulator that `restoreState` does not reset.
        """
        if count != self._substep_count:
            self._substep_count = count
            pybullet.setPhysicsEngineParameter(
                fixedTimeStep=self.tick / count, physicsClientId=self._client_id
            )

    def _build_scene(self) -> None:
        pybullet.resetSimulation(physicsClientId=self._client_id)
        pybullet.setGravity(0, 0, -9.81, self._client_id)
        pybullet.setPhysicsEngineParameter(
            numSolverIterations=200,
            enableConeFriction=0,
            deterministicOverlappingPairs=1,
            physicsClientId=self._client_id,
        )
        self._substep_count = 0
        floor = pybullet.createCollisionShape(pybullet.GEOM_PLANE, physicsClientId=self._client_id)
        self._add_static_body(floor, _FLOOR, _UNDERCARRIAGE, friction=1)
        self._bodies = [self._add_robot(index) for index in range(len(self.robots))]
        # A contact pair keeps the threshold in effect at its creation. The floor needs a large one,
        # because one step without contact is a long fall; on walls it would merge adjacent faces.
        for threshold in 1, 0.02:
            pybullet.setPhysicsEngineParameter(
                contactBreakingThreshold=threshold, physicsClientId=self._client_id
            )
            pybullet.performCollisionDetection(self._client_id)
        self._add_solids()
        position, _ = pybullet.getBasePositionAndOrientation(self._bodies[0], self._client_id)
        self._height = position[2]
        self._initial_state_id = pybullet.saveState(self._client_id)

    def _add_solids(self) -> None:
        """Add walls and obstacles as meshes of vertical faces, on which rays are exact and fast."""
        faces = [
            face for shape in self.world.walls.shapes for face in pairwise(compute_outline(shape))
        ]
        for first in range(0, len(faces), _FACES_PER_MESH):
            chunk = faces[first : first + _FACES_PER_MESH]
            mesh = pybullet.createCollisionShape(
                pybullet.GEOM_MESH,
                vertices=[(*end, z) for face in chunk for end in face for z in (0, WALL_HEIGHT)],
                indices=[
                    4 * i + corner for i in range(len(chunk)) for corner in (0, 1, 2, 2, 1, 3)
                ],
                physicsClientId=self._client_id,
            )
            self._add_static_body(mesh, _SOLID, _SOLID | _RAYS, friction=0)

    def _add_static_body(self, shape: int, group: int, mask: int, friction: float) -> None:
        body = pybullet.createMultiBody(
            0, shape, useMaximalCoordinates=True, physicsClientId=self._client_id
        )
        self._configure_link(body, _BODY, group, mask, friction)

    def _add_robot(self, index: int) -> int:
        flags = pybullet.URDF_USE_INERTIA_FROM_FILE | pybullet.URDF_USE_IMPLICIT_CYLINDER
        body = pybullet.loadURDF(
            str(URDF), (index, 0, 0), flags=flags, physicsClientId=self._client_id
        )
        ray_mask = _RAYS if len(self.robots) > 1 else 0  # rays need only detect other robots
        self._configure_link(body, _BODY, _SOLID, _SOLID | ray_mask, friction=0)
        self._configure_link(body, _CASTERS, _UNDERCARRIAGE, _FLOOR, friction=0)
        for wheel in _WHEELS:
            self._configure_link(body, wheel, _UNDERCARRIAGE, _FLOOR, friction=_TYRE_FRICTION)
        # A separate call: if damping is given, PyBullet ignores the link index.
        pybullet.changeDynamics(
            body, _BODY, linearDamping=0, angularDamping=0, physicsClientId=self._client_id
        )
        return body

    def _configure_link(self, body: int, link: int, group: int, mask: int, friction: float) -> None:
        pybullet.setCollisionFilterGroupMask(body, link, group, mask, self._client_id)
        pybullet.changeDynamics(
            body, link, lateralFriction=friction, physicsClientId=self._client_id
        )
