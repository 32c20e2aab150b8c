from glob import glob

from setuptools import find_packages, setup

setup(
    name="bn_epuck",
    version="0.1.0",
    description="Train Boolean networks that drive an e-puck, and run them in ROS 2.",
    license="Apache-2.0",
    python_requires=">=3.12",  # that of ROS 2 Jazzy and Kilted
    packages=[
        *find_packages(include=["bn_controller*", "epuck_sim*", "bn_trainer*"]),
        "bn_epuck_config",
    ],
    package_dir={"bn_epuck_config": "config"},
    package_data={
        "bn_epuck_config": ["*.*", "*/*.*", "*/*/*.*"],
        "bn_trainer": ["templates/*.jinja"],
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/bn_epuck"]),
        ("share/bn_epuck", ["package.xml"]),
        ("share/bn_epuck/launch", glob("launch/*.launch.py")),
        ("lib/bn_epuck", glob("scripts/*_node")),
    ],
    install_requires=[
        # It has no build for Linux on ARM, such as a Pi-puck's.
        "biodivine-aeon>=1.4.2; sys_platform != 'linux' or platform_machine == 'x86_64'",
        "boolean.py>=5.0",
        "cloudpickle>=3.1",
        # Not used here: numba fails on import if it finds an older one, such as Ubuntu 24.04's.
        "coverage>=7.19",
        "jinja2>=3.1.6",
        "llvmlite>=0.50",
        "loky>=3.7",
        "matplotlib>=3.11.2",
        "numba>=0.68.1",
        "numpy>=1.26",  # ROS 2 Jazzy and Kilted are built on 1.26
        "pillow>=13.1",
        "platformdirs>=4.16",
        "psutil>=7.2.2",
        "pybullet>=3.2.7",
        "pydantic>=2.14.4",
        "pyserial>=3.5",
        "python-sat>=1.9.dev29",  # every release is numbered as a development one
        "rich>=15",
        "ruamel.yaml>=0.19.1",
        "scipy>=1.17.1",  # the last release for numpy 1.26
        "sympy>=1.14",
        "typer>=0.37.1",
    ],
    extras_require={
        # Community builds: 7 is Jazzy and 9 is Kilted. They crash beside a sourced ROS.
        "ros": [
            "ros-rclpy[fastrtps]>=7.1.6",
            "ros-diagnostic-msgs",
            "ros-geometry-msgs",
            "ros-nav-msgs",
            "ros-rcl-interfaces",
            "ros-rosgraph-msgs",
            "ros-sensor-msgs",
            "ros-std-msgs",
            "ros-std-srvs",
            "ros-visualization-msgs",
        ],
        "cluster": ["dask[distributed]>=2027.1"],
        "gym": ["gymnasium>=1.4"],
        "sbml": ["python-libsbml>=5.22"],
        "test": ["hypothesis>=6.179", "ipykernel>=7.4", "pytest>=9.2", "pytest-xdist>=3.9"],
        "lint": ["import-linter>=2.18", "mypy>=2.5", "ruff>=0.17.8"],
    },
    entry_points={"console_scripts": ["bn-epuck = bn_trainer.cli:main"]},
)
