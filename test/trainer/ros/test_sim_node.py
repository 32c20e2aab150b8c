"""sim_node and controller_node in subprocesses, in a closed loop over DDS."""

import functools
import itertools
import json
import math

import numpy as np
import pytest
from support import BN_EPUCK

pytest.importorskip("rclpy")

import rclpy
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Illuminance, Range
from std_msgs.msg import Float64, Int32, String
from std_srvs.srv import Trigger
from support.ros import DEFAULT_TIMEOUT
from visualization_msgs.msg import Marker, MarkerArray

from bn_controller import Controller, InputError
from bn_controller.common.files import write_yaml
from bn_controller.ros.topics import LATCHED, build_twist
from bn_trainer import load_task
from bn_trainer.core.random_streams import RandomStream
from bn_trainer.episodes.episode import EpisodeConfig
from bn_trainer.episodes.python_rollout import run_episode
from bn_trainer.ros.sim_node import SimNode
from epuck_sim.backends.registry import create_simulator
from epuck_sim.placement import sample_separated_trials

# A robot at the origin that faces +x, with an obstacle at its front right, a lamp to its left, and
# black floor under its left ground sensor.
TASK = {
    "arena": {
        "walls": [[[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]],
        "obstacles": [{"centre": [0.085, -0.027], "radius": 0.015}],
        "patches": [{"centre": [0.03, 0.055], "size": [0.1, 0.1]}],
        "lamps": [{"position": [0, 0.9], "power": 0.5}],
    },
    "start": {"x": 0, "heading": 0},
    "time_limit": 10_000,
    "errors": {"scale": 0},
    "coupling": {"outputs": {"left": {"wheel": "left"}}},
    "objective": {"reach": {"point": [-0.9, 0.9], "within": 0.01, "in_metres": True}},
}


@pytest.fixture
def task_path(tmp_path):
    write_yaml(tmp_path / "task.yaml", TASK)
    return tmp_path / "task.yaml"


def drive_backwards(graph, condition):
    """Repeat the command until `condition` holds: a new subscription may miss messages."""
    velocity_publisher = graph.node.create_publisher(Twist, "cmd_vel", 1)
    timer = graph.node.create_timer(
        0.1, lambda: velocity_publisher.publish(build_twist(-0.1, -0.1))
    )
    graph.wait_until(condition)
    timer.cancel()
    return velocity_publisher


def to_seconds(stamp):
    return stamp.sec + stamp.nanosec / 1e9


@pytest.mark.parametrize("name", ["obstacle_avoidance", "phototaxis", "sequence"])
def test_topic_episode_matches_direct_simulation(graph, name):
    results = graph.record_messages(String, "result")
    sim_process = graph.start_node("sim_node", controller=name, speed=0)
    controller_process = graph.start_node("controller_node", controller=name, use_sim_time=True)
    result = json.loads(graph.wait_until(lambda: results)[0].data)
    assert result["success"]

    controller = Controller.load(name)
    task = load_task(controller.origin["task"])
    rng = RandomStream.EVALUATION.create_generator(0, result["trial"])
    (trial,) = sample_separated_trials(task.arena, task.start, task.errors, 1, rng)
    with create_simulator("pybullet", task.tick) as simulator:
        outcome = run_episode(simulator, controller, trial, EpisodeConfig.from_task(task)).outcome
    assert (result["ticks"], result["error"]) == (
        outcome.ticks,
        pytest.approx(outcome.error, abs=1e-6),
    )
    controller_process.stop_process()
    sim_process.stop_process()


def test_sim_node_scores_variants_and_draws_their_zones(graph, tmp_path):
    """The first trial starts without motion, because the robot starts in the zone of `stop`."""
    zones = {"dock": {"centre": [[-0.02, 0.02], 0], "radius": 0.1}}
    variants = [{}, {"objective.avoid.zones": ["pit"], "arena.zones.pit": zones["dock"]}]
    objective = {"stop": {"zone": "dock", "seconds": 0.2}}
    sections = {"arena": TASK["arena"] | {"zones": zones}, "objective": objective}
    write_yaml(tmp_path / "task.yaml", TASK | sections | {"variants": variants})
    results = graph.record_messages(String, "result")
    arenas = graph.record_messages(MarkerArray, "arena_markers", LATCHED)
    node = graph.start_node("sim_node", task=tmp_path / "task.yaml", backend="kinematic")
    velocity_publisher = graph.node.create_publisher(Twist, "cmd_vel", 1)
    graph.node.create_timer(0.1, lambda: velocity_publisher.publish(build_twist(0, 0)))

    def list_outcomes():
        return {(r["variant"], r["failure"]) for r in (json.loads(m.data) for m in results)}

    def list_zone_names():
        return {tuple(m.text for m in a.markers if m.ns == "zones" and m.text) for a in arenas}

    graph.wait_until(lambda: len(list_outcomes()) > 1 and ("dock", "pit") in list_zone_names())
    assert list_outcomes() == {(0, ""), (1, "avoid")}
    node.stop_process()


def test_sim_node_publishes_sensors_score_and_markers(graph, task_path):
    proximity = [graph.record_messages(Range, f"ps{i}") for i in range(8)]
    light = [graph.record_messages(Illuminance, f"ls{i}") for i in range(8)]
    ground = [graph.record_messages(Range, f"gs{i}") for i in range(3)]
    scores, odometry = (
        graph.record_messages(Float64, "score"),
        graph.record_messages(Odometry, "odom"),
    )
    arena = graph.record_messages(MarkerArray, "arena_markers", LATCHED)
    frames = graph.record_messages(MarkerArray, "markers")
    node = graph.start_node("sim_node", task=task_path, backend="kinematic")
    graph.wait_until(lambda: all(proximity + light + ground) and arena and frames and odometry)
    assert [math.isfinite(sensor[-1].range) for sensor in proximity] == [True] + [False] * 7
    assert np.argmax([sensor[-1].illuminance for sensor in light]) == 5
    assert [sensor[-1].range for sensor in ground] == pytest.approx([0.016, 0, 0])
    assert odometry[-1].child_frame_id == f"{graph.namespace[1:]}/base_link"
    assert [m.ns for m in arena[-1].markers] == ["", "floor", *["walls"] * 5, "lamps"]

    led = graph.node.create_publisher(Int32, "led2", 1)
    graph.node.create_timer(0.1, lambda: led.publish(Int32(data=1)))

    def get_robot_markers():
        return [marker for marker in frames[-1].markers if marker.ns == "robot"]

    def get_x():
        return odometry[-1].pose.pose.position.x

    velocity_publisher = drive_backwards(graph, lambda: get_x() < 0)
    graph.wait_until(
        lambda: (
            [colour.r == 1 for colour in get_robot_markers()[1].colors] == [0, 0, 1, 0, 0, 0, 0, 0]
        )
    )
    graph.wait_until(lambda: odometry[-1].twist.twist.linear.x == 0)
    assert graph.call_service(Trigger, "sim_node/reset").success
    graph.wait_until(lambda: get_x() == 0)

    # One command drives the robot for half a second, and no longer.
    velocity_publisher.publish(build_twist(-0.1, -0.1))
    graph.wait_until(lambda: get_x() < 0 and odometry[-1].twist.twist.linear.x == 0)
    assert get_x() == pytest.approx(-0.05, abs=1e-6)
    graph.wait_until(lambda: scores and scores[-1].data == pytest.approx(math.hypot(0.85, 0.9)))
    graph.wait_until(lambda: get_robot_markers()[0].pose.position.x == pytest.approx(-0.05))
    assert get_robot_markers()[0].type == Marker.CYLINDER
    node.stop_process()


def test_tf_tracks_robot_pose(graph, task_path):
    messages = pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs comes only with a ROS install")
    transforms = graph.record_messages(messages.TFMessage, "tf")
    graph.start_node("sim_node", "/tf:=tf", task=task_path, backend="kinematic")
    drive_backwards(
        graph, lambda: transforms and transforms[-1].transforms[0].transform.translation.x < -0.04
    )
    transform = transforms[-1].transforms[0]
    assert (transform.header.frame_id, transform.child_frame_id) == (
        "odom",
        f"{graph.namespace[1:]}/base_link",
    )


@pytest.mark.parametrize("backend", ["kinematic", "pybullet"])
def test_robots_sense_and_collide_with_each_other(graph, tmp_path, backend):
    lane = {"arena": {"enclosure": [2, 1]}, "start": {"x": [0.8, 1.2], "y": 0.5, "heading": 0}}
    write_yaml(path := tmp_path / "lane.yaml", TASK | lane)
    names = "robot0", "robot1"
    odometry = [graph.record_messages(Odometry, f"{name}/odom") for name in names]
    proximity = [graph.record_messages(Range, f"{name}/ps0") for name in names]
    velocity_publisher = [
        graph.node.create_publisher(TwistStamped, f"{name}/cmd_vel", 1) for name in names
    ]
    graph.start_node("sim_node", task=path, backend=backend, robots=2, speed=0, stamped=True)
    graph.wait_until(lambda: all(odometry + proximity))

    def compute_distances():
        """Between the centres, at each timestamp that both robots have published."""
        first, second = (
            {to_seconds(m.header.stamp): m.pose.pose.position for m in messages}
            for messages in odometry
        )
        pairs = [
            (position, second[timestamp])
            for timestamp, position in first.items()
            if timestamp in second
        ]
        return [math.hypot(a.x - b.x, a.y - b.y) for a, b in pairs]

    rear_index = int(np.argmin([messages[-1].pose.pose.position.x for messages in odometry]))
    assert proximity[rear_index][-1].range > 0.04

    def drive_towards_each_other(_):
        for i, speed in (rear_index, 0.05), (1 - rear_index, -0.05):
            velocity_publisher[i].publish(TwistStamped(twist=build_twist(speed, speed)))

    graph.node.create_subscription(Clock, "clock", drive_towards_each_other, 1)
    graph.wait_until(lambda: proximity[rear_index][-1].range < 0.015)
    graph.wait_until(lambda: sum(distance < 0.076 for distance in compute_distances()) > 15)
    assert min(compute_distances()) == pytest.approx(0.074, abs=0.002)


def test_python_term_requires_objective_parameter_and_adds_to_error(graph, tmp_path):
    (tmp_path / "objective.py").write_text("def count_ticks(path):\n    return len(path)\n")
    changes = {"objective": {"python": {}}, "time_limit": 1}
    write_yaml(path := tmp_path / "task.yaml", TASK | changes)
    graph.start_node("sim_node", task=path).assert_refused("objective:=FILE.py:NAME")

    results = graph.record_messages(String, "result")
    graph.start_node(
        "sim_node", task=path, backend="kinematic", objective=f"{tmp_path}/objective.py:count_ticks"
    )
    drive_backwards(graph, lambda: results)
    assert json.loads(results[0].data)["error"] == 10


def test_lock_step_waits_for_each_command(graph, task_path):
    clock, scores = graph.record_messages(Clock, "clock"), graph.record_messages(Float64, "score")
    graph.start_node("sim_node", task=task_path, backend="kinematic", speed=50)
    frames = graph.record_messages(MarkerArray, "markers")  # published on the steady clock
    velocity_publisher = drive_backwards(graph, lambda: clock and frames and scores)
    graph.wait_for_messages(frames, 5)
    times = []
    for _ in range(3):
        velocity_publisher.publish(build_twist(-0.01, -0.01))
        graph.wait_for_messages(clock, 1)
        graph.wait_for_messages(frames, 5)
        times.append(to_seconds(clock[-1].clock))
    assert np.diff(times) == pytest.approx([0.1, 0.1])


@pytest.fixture
def create_sim_node(graph):
    """Creates kinematic SimNodes in this process, which are not spun."""
    arguments = ["--ros-args", "-r", "/clock:=clock"]
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    yield functools.partial(SimNode, graph.namespace, backend="kinematic")
    rclpy.shutdown()


def test_second_simulator_is_refused_until_first_is_destroyed(create_sim_node):
    first = create_sim_node()
    with pytest.raises(InputError, match="another simulator publishes"):
        create_sim_node()
    assert first.count_publishers(first.resolve_topic_name("/clock")) <= 1
    first.destroy_node()
    create_sim_node().destroy_node()


def test_simulator_exits_when_another_clock_is_discovered_late(graph, task_path):
    clock = graph.record_messages(Clock, "clock")
    node = graph.start_node("sim_node", task=task_path, backend="kinematic")
    graph.wait_until(lambda: clock and to_seconds(clock[-1].clock) > 4)
    graph.node.create_publisher(Clock, "clock", 1)
    node.assert_refused("another simulator publishes")


@pytest.mark.parametrize(
    "parameters, expected_message",
    [
        ({"task": "sequenze"}, "did you mean 'sequence'"),
        ({"speed": -1}, "parameter speed"),
        ({"speed": 0, "lock_step": False}, "parameter lock_step: must be true"),
        ({"robot": 2}, "unknown parameter 'robot'; did you mean 'robots'"),
    ],
)
def test_invalid_parameter_is_refused(create_sim_node, parameters, expected_message):
    with pytest.raises(InputError, match=expected_message):
        create_sim_node(**parameters)


def test_accepted_robot_count_is_placed_in_every_trial(create_sim_node):
    node = create_sim_node(task="line_following", robots=32)
    for _ in range(10):
        node.trial_number += 1
        node.begin_trial()
        positions = [robot.pose[:2] for robot in node.simulator.robots]
        assert len(positions) == 32
        assert min(math.dist(*pair) for pair in itertools.combinations(positions, 2)) > 0.1
    node.destroy_node()


def test_excessive_robot_count_is_refused_at_start_up(create_sim_node, tmp_path):
    changes = {"arena": {"enclosure": [0.2, 0.2]}, "start": {"x": 0.1, "y": 0.1}}
    write_yaml(path := tmp_path / "cell.yaml", TASK | changes | {"objective": {"no_contact": {}}})
    with pytest.raises(InputError, match="no room for 5"):
        create_sim_node(task=str(path), robots=5)


def test_run_command_simulates_without_launch(graph):
    command = "run phototaxis --robot sim --backend kinematic --speed 0 --trials 1 --json"
    process = graph.run_command(*BN_EPUCK, *command.split())
    assert process.popen.wait(DEFAULT_TIMEOUT) == 0, process.output
    assert json.loads(process.output.splitlines()[-1]) == {"trials": 1, "successes": 1}
