"""Shortens kernels' names for sentences. A C++ kernel's full name can fill ten lines."""

import re

_MAX_LENGTH = 140
_WORD = re.compile(r"[A-Za-z_]\w*")
# What a generic ATen or CUTLASS kernel does is named only among its template arguments.
_OPERATION = re.compile(
    r"\b(\w+(?:_kernel_cuda|_kernel_impl|KernelImpl)\b|\w*Functor\w*|\w+Ops\b|cutlass\w{12,})"
)
_WRAPPERS = re.compile(r"(A|B)?UnaryFunctor|BinaryFunctor|gpu_kernel_impl\w*")
_COPY = re.compile(r"^Memcpy |direct_copy_kernel|CatArrayBatchedCopy|nchwToNhwc|nhwcToNchw")


def function_name(name: str) -> str:
    """Returns the name without its namespaces, template arguments and parameters."""
    text, count = name.replace("(anonymous namespace)", ""), 1
    while count:  # The return type may have template arguments too.
        text, count = re.subn(r"<[^<>]*>", "", text)
    before_arguments = re.split(r"[<(]", text)[0]
    words: list[str] = _WORD.findall(before_arguments)
    return words[-1] if words else name


def brief_name(name: str) -> str:
    """Returns text such as `elementwise_kernel<direct_copy_kernel_cuda>`."""
    if re.search(r"[<(]", name):
        operations = _OPERATION.findall(name.partition("<")[2])
        operation = next((word for word in operations if not _WRAPPERS.fullmatch(word)), None)
        name = function_name(name) + (f"<{operation}>" if operation else "")
    return name if len(name) <= _MAX_LENGTH else f"{name[: _MAX_LENGTH - 1]}…"


def only_moves_data(name: str) -> bool:
    """True for a kernel that only copies a tensor, or changes its layout."""
    return _COPY.search(name) is not None
