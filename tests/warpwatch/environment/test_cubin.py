import subprocess

import pytest
import triton

from warpwatch.environment.cubin import Cubin

PTX = """
.version 8.0
.target sm_90
.address_size 64
.file 1 "PATH"
.visible .func (.reg .u32 result) helper(.reg .u32 value) {
    add.u32 result, value, ADDEND;
    ret;
}
.visible .entry NAME(.param .u64 pointer) {
    .reg .u64 address;
    .reg .u32 value;
    .loc 1 LINE 0
    ld.param.u64 address, [pointer];
    ld.global.u32 value, [address];
    call (value), helper, (value);
    st.global.u32 [address], value;
    ret;
}
.visible .entry other() { ret; }
"""


@pytest.fixture
def code_of(tmp_path):
    def code_of(name="kernel", path="/a/k.cu", line=1, addend=1, flags=(), wanted=None):
        text = PTX.replace("NAME", name).replace("PATH", path).replace("LINE", str(line))
        (source := tmp_path / "k.ptx").write_text(text.replace("ADDEND", str(addend)))
        command = [triton.knobs.nvidia.ptxas.path, "-arch=sm_90", "-lineinfo", *flags, source]
        subprocess.run([*command, "-o", tmp_path / "k.cubin"], check=True)
        contents = memoryview((tmp_path / "k.cubin").read_bytes())
        return Cubin(contents).code_of(wanted or name, contents)

    return code_of


def test_the_hash_ignores_the_name_the_path_and_the_line_numbers(code_of):
    assert code_of() == code_of(name="renamed", path="/another/checkout/k.cu", line=70)


@pytest.mark.parametrize("flags", [[], ["--compile-only"]], ids=["inlined", "relocatable"])
def test_the_hash_changes_with_a_function_that_the_kernel_calls(code_of, flags):
    assert code_of(flags=flags).hash != code_of(addend=2, flags=flags).hash
    other = {"flags": flags, "wanted": "other"}
    assert code_of(**other) == code_of(addend=2, **other)


def test_a_kernel_that_the_cubin_lacks_has_no_code(code_of):
    assert code_of(wanted="missing") is None
