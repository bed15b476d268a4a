"""Real libraries that hold a real cubin or PTX, made without nvcc."""

import ctypes
import shutil
import struct
import subprocess

import pytest
import triton

from warpwatch.environment.cuobjdump import architectures_in
from warpwatch.model.errors import BadInput
from warpwatch.model.result import Kernel
from warpwatch.observers.builds import BuildInspector

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
PTX = ".version 8.0\n.target sm_{}\n.address_size 64\n.visible .entry {}() {{ ret; }}\n"
H100 = {
    "compute_capability": "9.0",
    "torch": "2.11",
    "cuda": "13.0",
    "arch_list": ["sm_80", "sm_90"],
}


def library(folder, name, *codes):
    entries = b""
    for code in codes:
        kind, number = code.split("_")
        (source := folder / "k.ptx").write_text(PTX.format(number, f"{name}_kernel"))
        ptxas = [triton.knobs.nvidia.ptxas.path, "-arch", f"sm_{number}", source, "-o", "k.cubin"]
        subprocess.run(ptxas, cwd=folder, check=True)
        image = (folder / "k.cubin" if kind == "sm" else source).read_bytes()
        image += bytes(8 - len(image) % 8)
        head = (1 + (kind == "sm"), 0x101, 72, len(image), 0, 64, 0, 8, int(number), 0, 0, 0x11)
        entries += struct.pack("<HHIQIIHHIIIQ24x", *head) + image
    (folder / "k.fatbin").write_bytes(
        struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries
    )
    (folder / "k.s").write_text(
        f'.section .rodata\n.asciz "{name}_kernel"\n'
        '.section .nv_fatbin,"a"\n.balign 8\n.incbin "k.fatbin"\n.section .note.GNU-stack\n'
    )
    subprocess.run(["gcc", "-shared", "k.s", "-o", f"{name}.so"], cwd=folder, check=True)
    return str(folder / f"{name}.so")


def test_a_librarys_cubins_and_ptx_are_listed(tmp_path):
    path = library(tmp_path, "both", "sm_80", "sm_90", "compute_90")
    assert list(map(str, architectures_in(path))) == ["sm_80", "sm_90", "compute_90"]


def test_a_file_with_no_gpu_code_is_refused():
    with pytest.raises(BadInput, match="finds no GPU code"):
        architectures_in(shutil.which("gcc"))


def kernels(*names):
    return [Kernel(name, 1, 1e-6) for name in names]


def test_loaded_extensions_are_found_and_ptx_marks_only_the_calls_that_ran_it(tmp_path):
    builds = BuildInspector(H100)
    assert (builds.extensions(), builds.unusable_warnings()) == ({}, [])
    for name, code in [("jit", "compute_80"), ("old", "sm_80"), ("fit", "sm_90")]:
        ctypes.CDLL(library(tmp_path, name, code))
    assert builds.extensions() == {
        "jit.so": ["compute_80"],
        "old.so": ["sm_80"],
        "fit.so": ["sm_90"],
    }
    assert builds.compatibility_of(kernels("fit_kernel", "jit")) == ("native", [])
    by_fit = {"jit_kernel": {str(tmp_path / "fit.so")}}
    assert builds.compatibility_of(kernels("jit_kernel"), lambda: by_fit) == ("native", [])
    by_jit = {"jit_kernel": {str(tmp_path / "jit.so"), str(tmp_path / "fit.so")}}
    assert builds.compatibility_of(kernels("jit_kernel"), lambda: by_jit)[0] == "ptx"
    for launched in (kernels("fit_kernel", "jit_kernel"), None):
        compatibility, (warning,) = builds.compatibility_of(launched)
        assert (compatibility, warning.partition(":")[0]) == ("ptx", "jit.so runs from PTX")
    (tmp_path / "cuda").mkdir()
    ctypes.CDLL(library(tmp_path / "cuda", "old", "sm_90"))
    ctypes.CDLL(library(tmp_path / "cuda", "libcustom", "sm_90"))
    assert {"cuda/old.so", "libcustom.so"} < builds.extensions().keys()
    (warning,) = builds.unusable_warnings()
    assert warning.startswith(f"{tmp_path.name}/old.so cannot run on this GPU: none of its code")


@pytest.mark.parametrize(
    ("archs", "runs", "compatibility"),
    [(["sm_90"], True, "native"), (["compute_80"], True, "ptx"), ([], True, None)],
)
def test_torchs_own_build_marks_every_call(archs, runs, compatibility):
    builds = BuildInspector(H100 | {"arch_list": archs})
    assert (builds.torch_runs, builds.compatibility_of([])[0]) == (runs, compatibility)
    assert not BuildInspector(H100 | {"compute_capability": "12.0"}).torch_runs
