"""The simulated robots' namespaces. Launch files use this, so it imports nothing."""

MAX_ROBOTS = 32


def list_robot_names(count: int) -> list[str]:
    """Each robot's namespace under the simulator's. A single robot has none."""
    if not 1 <= count <= MAX_ROBOTS:
        raise ValueError(f"robots: must be 1 to {MAX_ROBOTS}, not {count}")
    return [""] if count == 1 else [f"robot{i}" for i in range(count)]
