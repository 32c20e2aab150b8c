"""Exhaustive attractors with basins: time and memory beside BoolNet's, on the same networks.

Each search runs in a process of its own. Needs Linux and Debian's r-cran-boolnet.
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.common import FIRST_SEED, create_parser, create_temporary_directory, print_table

# Both print: CPU seconds, kB resident before the search, peak kB, then periods and basins.
# Without its transition table BoolNet reports no basins.
BOOLNET = """
kB <- function(key) gsub("[^0-9]", "", grep(key, readLines("/proc/self/status"), value = TRUE))
net <- BoolNet::loadNetwork(commandArgs(TRUE)[1])
net$fixed[] <- -1
before <- kB("VmRSS")
spent <- system.time(found <- BoolNet::getAttractors(net, method = "exhaustive"))
cat(spent[[1]] + spent[[2]], before, kB("VmHWM"), "")
for (a in found$attractors) cat(sprintf("%d %d ", ncol(a$involvedStates), a$basinSize))
"""


def print_attractor_measurement(path: str) -> None:
    from bn_controller import Network
    from bn_controller.bnet import read_bnet
    from bn_trainer import find_attractors

    def read_kilobytes(key: str) -> str:
        return re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]

    network = read_bnet(path)
    find_attractors(Network.random(4, seed=0))  # loads the compiled code
    before, start = read_kilobytes("VmRSS"), time.process_time()
    attractors = find_attractors(network, exhaustive=True)
    print(time.process_time() - start, before, read_kilobytes("VmHWM"))
    print(*(f"{attractor.period} {attractor.basin}" for attractor in attractors))


def measure_search(*command: str | Path) -> tuple[float, float, float, list[tuple[float, float]]]:
    output = subprocess.check_output(command, text=True)
    seconds, before, peak, *basin_values = map(float, output.split())
    pairs = sorted(zip(basin_values[::2], basin_values[1::2], strict=True))
    return seconds, (peak - before) / 1024, peak / 1024, pairs


def compare_with_boolnet(node_count: int, regime: str) -> tuple[object, ...]:
    from bn_controller import Network
    from bn_controller.bnet import to_bnet

    with create_temporary_directory() as directory:
        path = Path(directory, "network.bnet")
        path.write_text(
            to_bnet(Network.random(node_count, 3, regime, seed=FIRST_SEED + node_count))
        )
        seconds, added, peak, attractors = zip(
            measure_search(sys.executable, "-m", "benchmarks.attractors", "--ours", path),
            measure_search("Rscript", "-e", BOOLNET, path),
            strict=True,
        )
    return (
        node_count,
        regime,
        "{:.3f} / {:.2f}".format(*seconds),
        f"{seconds[1] / seconds[0]:.0f} times",
        "{:.0f} / {:.0f}".format(*added),
        "{:.0f} / {:.0f}".format(*peak),
        "same" if attractors[0] == attractors[1] else "DIFFERENT",
    )


def main() -> None:
    from bn_controller import Network
    from bn_trainer import find_attractors

    parser = create_parser(__doc__)
    parser.add_argument("--ours", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.ours:
        print_attractor_measurement(options.ours)
        return

    find_attractors(Network.random(4, seed=0))  # compiles, so that no measured process has to
    print("Targets: 10 times BoolNet's speed, in no more memory. Each pair is ours / BoolNet's.\n")
    sizes = [18] if options.quick else [21, 25]
    print_table(
        ("N", "Regime", "CPU s", "Speed", "MB the search adds", "Process peak, MB", "Attractors"),
        (
            compare_with_boolnet(node_count, regime)
            for node_count in sizes
            for regime in ("critical", "chaotic")
        ),
    )


if __name__ == "__main__":
    main()
