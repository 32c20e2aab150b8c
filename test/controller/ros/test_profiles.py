"""Decoding of each driver's sensor messages, and validation of profiles."""

import itertools
import math

import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import TwistStamped
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Illuminance, Range

from bn_controller import InputError
from bn_controller.coupling import DARK_THRESHOLD
from bn_controller.ros.profiles import SensorDecoder, load_profile

AMBIENT_COUNTS = 3850, 4040, 3900, 3990, 4010, 3870, 3950, 4000


def decode_light(decoder, counts):
    messages = [Illuminance(illuminance=float(count)) for count in counts]
    return [decoder.decode_message("light", i, message) for i, message in enumerate(messages)]


@pytest.mark.parametrize("offset", [0, -900])
def test_pipuck_light_is_zero_in_ambient_light(offset):
    decoder = SensorDecoder(load_profile("pipuck"))
    counts = [count + offset for count in AMBIENT_COUNTS]
    assert max(decode_light(decoder, counts)) < DARK_THRESHOLD
    counts[1], counts[2] = counts[1] * 0.8, counts[2] * 0.9
    assert decode_light(decoder, counts) == pytest.approx(
        [0, 0.2, 0.1, 0, 0, 0, 0, 0], abs=DARK_THRESHOLD
    )


def test_pipuck_light_detects_lamp_that_is_on_at_start():
    levels = decode_light(SensorDecoder(load_profile("pipuck")), (*AMBIENT_COUNTS[:7], 2000))
    assert levels == pytest.approx([0] * 7 + [0.5], abs=0.03)
    assert decode_light(SensorDecoder(load_profile("pipuck")), [300])[0] > 0.8


def test_impossible_light_count_is_nan_and_leaves_baseline_unchanged():
    decoder = SensorDecoder(load_profile("pipuck"))
    assert all(map(math.isnan, decode_light(decoder, [4096, 65535, -1, math.nan])))
    assert max(decode_light(decoder, AMBIENT_COUNTS)) < DARK_THRESHOLD


def test_measured_light_baseline_is_subtracted(tmp_path):
    path = tmp_path / "robot.yaml"
    path.write_text(f"{{dark: 4095, bright: 0, light_baseline: {list(AMBIENT_COUNTS)}}}")
    decoder = SensorDecoder(load_profile(str(path)))
    assert decode_light(decoder, [n / 2 for n in AMBIENT_COUNTS]) == pytest.approx([0.5] * 8)


@pytest.mark.parametrize(
    ("count", "expected"),
    [(1023, 1), (650, 0.5), (1, 0), (0, math.nan), (1024, math.nan), (65535, math.nan)],
)
def test_pipuck_ground_is_nan_for_impossible_count(count, expected):
    message = Range(range=0.016 * (1000 - count) / 700)
    level = SensorDecoder(load_profile("pipuck")).decode_message("ground", 1, message)
    assert level == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    "text",
    [
        "light_baseline:",
        "ground_limits:",
        "light_baseline: [0, 0, 0]",
        "light_baseline: [9, 9, 9, 9, 9, 9, 9, 9]",
        "ground_limits: [1, 0]",
        "velocity_topics: []",
        "velocity_topics: [cmd vel]",
    ],
)
def test_load_profile_rejects_invalid_field(tmp_path, text):
    (path := tmp_path / "robot.yaml").write_text(text)
    with pytest.raises(InputError, match=text.partition(":")[0]):
        load_profile(str(path))


def test_webots_profile_drives_lyrical_drive_controller_topic(graph):
    commands = graph.record_messages(TwistStamped, "diffdrive_controller/cmd_vel")
    clock = graph.node.create_publisher(Clock, "clock", 1)
    sensors = [graph.node.create_publisher(Range, f"ps{index}", 1) for index in range(8)]
    times_ns = itertools.count(step=20_000_000)

    def publish_step():
        clock.publish(Clock(clock=Time(nanoseconds=next(times_ns)).to_msg()))
        for sensor in sensors:
            sensor.publish(Range(range=0.0705))

    graph.node.create_timer(0.02, publish_step)
    graph.start_node("controller_node", controller="obstacle_avoidance", profile="webots")
    graph.wait_until(lambda: commands)
    graph.wait_until(lambda: commands[-1].twist.linear.x > 0)
