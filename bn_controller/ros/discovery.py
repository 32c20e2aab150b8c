"""Decides which hosts can reach a node: only this one, unless BN_EPUCK_ALLOW_REMOTE=1.

`python -m bn_controller.ros.discovery PROGRAM ...` applies the decision to another package's node.
"""

import importlib.metadata
import os
import sys
from collections.abc import MutableMapping

from bn_controller.common.files import get_config_path
from bn_controller.common.schema import InputError

ALLOW_REMOTE = "BN_EPUCK_ALLOW_REMOTE"

_RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_PROFILE, _FAST_DDS_2_PROFILE = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"
# Each of these can name remote peers whatever the discovery range is.
_PEER_VARIABLES = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
    "FASTDDS_ENVIRONMENT_FILE",
    "CYCLONEDDS_URI",
    _PROFILE,
    _FAST_DDS_2_PROFILE,
)


def restrict_discovery(environment: MutableMapping[str, str]) -> None:
    """Modify `environment` before ROS reads it. A sourced ROS exports the range SUBNET."""
    allow_remote = environment.get(ALLOW_REMOTE) or "0"
    if allow_remote not in ("0", "1"):
        raise InputError(f"{ALLOW_REMOTE}: expected 0 or 1, not {allow_remote!r}")
    if allow_remote == "1":
        return
    middleware = environment.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
    if not middleware.startswith(("rmw_fastrtps", "rmw_cyclonedds")):
        raise InputError(
            f"RMW_IMPLEMENTATION: {middleware} cannot be restricted to this computer; unset it, "
            f"or set {ALLOW_REMOTE}=1 to accept commands from other computers"
        )
    for name in _PEER_VARIABLES:
        environment.pop(name, None)
    if environment.get(_RANGE) != "OFF":
        environment[_RANGE] = "LOCALHOST"
        # LOCALHOST alone still accepts a remote host that lists this one as a static peer.
        environment[_get_profile_variable()] = str(get_config_path("dds", "loopback.xml"))
        environment["SKIP_DEFAULT_XML_FILE"] = "1"  # a profile in the working directory


def _get_profile_variable() -> str:
    """Fast DDS 2, up to rclpy 8, reads only the old name. Fast DDS 3 reads it with a warning."""
    versions = [package.version for package in importlib.metadata.distributions(name="rclpy")]
    return _PROFILE if versions and int(versions[0].split(".")[0]) >= 9 else _FAST_DDS_2_PROFILE


if __name__ == "__main__":
    try:
        restrict_discovery(os.environ)
    except InputError as error:
        sys.exit(f"error: {error}")
    os.execvp(sys.argv[1], sys.argv[1:])
