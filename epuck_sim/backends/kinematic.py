"""The kinematic backend."""

from bn_controller.common.arrays import Floats
from bn_controller.common.jit import kernel
from epuck_sim.backends.motion import apply_displacement, compute_arc, resolve_collisions
from epuck_sim.backends.pushing import move_swarm
from epuck_sim.backends.simulator import Simulator
from epuck_sim.geometry import Grid, Pose
from epuck_sim.robot.error_model import RobotParameters
from epuck_sim.sensors.ray_cast import RaySegments, cast_rays, cast_swarm_rays, set_ray_length
from epuck_sim.swarm import Swarm
from epuck_sim.world.arrays import RAY_LENGTH


@kernel
def _cast_robot_rays(
    walls: Grid,
    swarm: Swarm | None,
    index: int,
    parameters: RobotParameters,
    ray_segments: RaySegments,
    pose: Pose,
    rays: Floats,
) -> None:
    for sensor in range(8):
        set_ray_length(ray_segments, parameters, sensor, RAY_LENGTH)
    if swarm is None:
        cast_rays(walls, parameters, ray_segments, pose, rays)
    else:
        cast_swarm_rays(walls, swarm, index, parameters, ray_segments, rays)


@kernel
def _move_robot(walls: Grid, previous: Pose, arc_length: float, angle: float) -> tuple[Pose, bool]:
    pose = apply_displacement(previous, compute_arc(arc_length, angle))
    return resolve_collisions(walls, previous, pose)


class KinematicSimulator(Simulator):
    def _reset_bodies(self) -> None:
        """This backend has no state of its own."""

    def _cast_rays(self, index: int, rays: Floats) -> None:
        robot = self.robots[index]
        arguments = robot.trial.robot_parameters, RaySegments.allocate(), robot.pose, rays
        _cast_robot_rays(self.world.walls, self.swarm, index, *arguments)

    def _move_bodies(self) -> None:
        arcs = [[speed * self.tick for speed in robot.velocity] for robot in self.robots]
        if not self.swarm:
            (robot,) = self.robots
            robot.pose, robot.contact = _move_robot(self.world.walls, robot.pose, *arcs[0])
            return
        bodies = self.swarm.bodies
        bodies["arc_length"], bodies["angle"] = zip(*arcs, strict=True)
        move_swarm(self.swarm, self.world.walls)
        columns = (bodies[name].tolist() for name in ("contact", "x", "y", "ux", "uy"))
        for robot, contact, *pose in zip(self.robots, *columns, strict=True):
            robot.pose, robot.contact = Pose(*pose), bool(contact)
