"""Check that this interpreter can compile PyBullet, and print an estimate of the build time."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

BUILD_CPU_MINUTES = 8

python_version = sysconfig.get_python_version()
for variable in "CC", "CXX":
    compiler = shlex.split(os.environ.get(variable) or sysconfig.get_config_var(variable))[0]
    if not shutil.which(compiler):
        sys.exit(
            f"error: PyBullet must be compiled, and the compiler '{compiler}' is missing; "
            "install the package build-essential (Debian, Ubuntu) or gcc-c++ (Fedora)"
        )
if not Path(sysconfig.get_path("include"), "Python.h").is_file():
    sys.exit(
        "error: PyBullet must be compiled, and Python.h is missing; install the package "
        f"python{python_version}-dev (Debian, Ubuntu) or python{python_version}-devel (Fedora)"
    )
core_count = os.cpu_count() or 1
print(
    f"Compiling PyBullet, which has no wheel for Python {python_version}. This happens once, and "
    f"takes about {max(1, round(BUILD_CPU_MINUTES / core_count))} min on {core_count} cores."
)
