"""The structures are declared as in CUDA's headers, so ctypes computes their offsets."""

from ctypes import Structure, addressof, c_int, c_uint, c_void_p, pointer

import pytest

from warpwatch.devices.driver_callbacks import DriverCallData
from warpwatch.devices.launch_parameters import LaunchParameters, launch_parameters

DIMENSIONS = ("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z", "shared_memory")
SHAPE_AND_STREAM = (*((name, c_uint) for name in DIMENSIONS), ("stream", c_void_p))
SHAPE = (8, 4, 2, 128, 3, 1, 4096)
FUNCTION, ARGUMENTS = 0x7F00_0000_1000, 0x7F00_0000_2000


class Launch(Structure):
    _fields_ = (("function", c_void_p), *SHAPE_AND_STREAM, ("arguments", c_void_p))


class Config(Structure):
    _fields_ = SHAPE_AND_STREAM


class LaunchWithConfig(Structure):
    _fields_ = (("config", c_void_p), ("function", c_void_p), ("arguments", c_void_p))


def read(name, stream=0, status=0):
    config = Config(*SHAPE, stream)
    params = Launch(FUNCTION, *SHAPE, stream, ARGUMENTS)
    if "Ex" in name:
        params = LaunchWithConfig(addressof(config), FUNCTION, ARGUMENTS)
    call = DriverCallData(1, name.encode(), addressof(params), pointer(c_int(status)))
    return launch_parameters(call)


@pytest.mark.parametrize(
    "name", ["cuLaunchKernel", "cuLaunchCooperativeKernel", "cuLaunchKernelEx"]
)
def test_each_way_to_launch_gives_the_same_parameters(name):
    stream = 0x7F00_0000_3000
    expected = LaunchParameters(FUNCTION, (8, 4, 2), (128, 3, 1), 4096, stream, ARGUMENTS)
    assert read(name, stream) == read(f"{name}_ptsz", stream) == expected
    assert (read(name).stream, read(f"{name}_ptsz").stream) == (0, 2)


def test_a_refused_launch_and_another_call_give_none():
    assert read("cuLaunchKernel", status=1) is None
    assert read("cuLaunchHostFunc") is None
