"""Builds the kernels. They link against nothing, and one wheel serves every later Python."""

from glob import glob

from setuptools import Extension, setup

kernels = Extension(
    "weirflow_signal._native",
    sorted(glob("native/*.c")),
    depends=glob("native/*.h"),
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    py_limited_api=True,
    extra_compile_args=["-O3", "-ffp-contract=off"],
)

setup(ext_modules=[kernels], options={"bdist_wheel": {"py_limited_api": "cp311"}})
