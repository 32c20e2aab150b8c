"""Run every benchmark, each in a process of its own. Arguments are passed on."""

import subprocess
import sys

BENCHMARKS = (
    "speed",
    "transfer",
    "search",
    "swarms",
    "adaptation",
    "interfaces",
    "scaling",
    "ros",
    "hardware",
    "attractors",
    "paper",
    "proof",
    "studies",
)

failed_names = []
for name in BENCHMARKS:
    print(f"## {name}\n", flush=True)
    if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]]):
        failed_names.append(name)
sys.exit(f"failed: {', '.join(failed_names)}" if failed_names else 0)
