"""Builds one abi3 extension for each kernel family in csrc.

RISKBOUND_OPENMP=0 drives the kernels from POSIX threads. That is the default on macOS, where a second
OpenMP runtime in one process can crash. RISKBOUND_CHECKED=1 keeps Cython's bounds checks.
"""

import os
import sys
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

OPENMP = os.environ.get("RISKBOUND_OPENMP", "0" if sys.platform == "darwin" else "1") == "1"
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")  # free-threaded Python has none
CHECKED = os.environ.get("RISKBOUND_CHECKED") == "1"

if sys.platform == "win32":
    compile_args, link_args = ["/O2", "/fp:precise", "/openmp"], []
else:
    link_args = ["-fopenmp" if OPENMP else "-pthread"]
    # Fused multiply-adds would round differently from NumPy, and from one machine to the next.
    compile_args = ["-O3", "-ffp-contract=off", *link_args]

extensions = [
    Extension(
        f"riskbound._kernels._{source.stem}",
        [source.as_posix()],
        include_dirs=["csrc", numpy.get_include()],
        depends=[header.as_posix() for header in sorted(Path("csrc").glob("*.h"))],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
        extra_compile_args=compile_args,
        extra_link_args=link_args,
    )
    for source in sorted(Path("csrc").glob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/checked" if CHECKED else "build/cython",
        include_path=["csrc"],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
