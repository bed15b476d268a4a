"""Which environment variables a result records. The values of others may be secrets."""

import os
import re
from collections.abc import Iterable, Mapping

_PERFORMANCE_NAMES = """
    ATEN_CPU_CAPABILITY CUBLASLT_WORKSPACE_SIZE CUBLAS_WORKSPACE_CONFIG CUDA_CACHE_DISABLE
    CUDA_DEVICE_MAX_CONNECTIONS CUDA_DISABLE_PTX_JIT CUDA_FORCE_PTX_JIT CUDA_LAUNCH_BLOCKING
    CUDA_MODULE_LOADING CUDNN_CONV_WSCAP_DBG CUDNN_ERRATA_JSON_FILE DISABLE_ADDMM_CUDA_LT
    DISABLE_LLVM_OPT DISABLE_MMA_V3 DISABLE_MMA_V5 MKL_NUM_THREADS NVIDIA_TF32_OVERRIDE
    OMP_NUM_THREADS PYTORCH_ALLOC_CONF PYTORCH_CUDA_ALLOC_CONF PYTORCH_NO_CUDA_MEMORY_CACHING
    PYTORCH_TUNABLEOP_ENABLED PYTORCH_TUNABLEOP_TUNING TORCHDYNAMO_DISABLE
    TORCHINDUCTOR_COORDINATE_DESCENT_TUNING TORCHINDUCTOR_CUDAGRAPHS TORCHINDUCTOR_FREEZING
    TORCHINDUCTOR_MAX_AUTOTUNE TORCHINDUCTOR_MAX_AUTOTUNE_GEMM
    TORCHINDUCTOR_MAX_AUTOTUNE_GEMM_BACKENDS TORCHINDUCTOR_MAX_AUTOTUNE_POINTWISE
    TORCH_ALLOW_TF32_CUBLAS_OVERRIDE TORCH_BLAS_PREFER_CUBLASLT TORCH_COMPILE_DISABLE
    TORCH_CUDA_ARCH_LIST TORCH_CUDNN_SDPA_PREFERRED TORCH_CUDNN_USE_HEURISTIC_MODE_B
    TORCH_CUDNN_V8_API_DISABLED TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT TORCH_LINALG_PREFER_CUSOLVER
    TRITON_DEBUG TRITON_DEFAULT_FP_FUSION TRITON_F32_DEFAULT TRITON_INTERPRET
    TRITON_OVERRIDE_ARCH TRITON_PTXAS_PATH WARPWATCH_NO_CUPTI
"""
PERFORMANCE_VARIABLES = frozenset(_PERFORMANCE_NAMES.split())
"""The variables that are known to affect performance. Their values are always recorded."""
_NCCL_NAMES = """
    NCCL_ALGO NCCL_BUFFSIZE NCCL_CGA_CLUSTER_SIZE NCCL_CTA_POLICY NCCL_CUMEM_ENABLE
    NCCL_GRAPH_MIXING_SUPPORT NCCL_GRAPH_REGISTER NCCL_LAUNCH_MODE NCCL_MAX_CTAS NCCL_MAX_NCHANNELS
    NCCL_MIN_CTAS NCCL_MIN_NCHANNELS NCCL_NTHREADS NCCL_NVLS_ENABLE NCCL_P2P_DISABLE NCCL_P2P_LEVEL
    NCCL_PROTO NCCL_SHM_DISABLE NCCL_TUNER_PLUGIN TORCH_NCCL_BLOCKING_WAIT TORCH_NCCL_HIGH_PRIORITY
    TORCH_NCCL_NAN_CHECK
"""
NCCL_VARIABLES = frozenset(_NCCL_NAMES.split())
"""More such variables, which are recorded only for a cell with ranks."""
HIDDEN = "(set)"
"""Recorded in place of a value that may be a secret."""

_SWITCH = re.compile(r"\d{1,5}|true|false|on|off", re.IGNORECASE)
_SECRET_NAME = re.compile("TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH|PIN", re.IGNORECASE)


def is_switched_on(name: str, environ: Mapping[str, str] = os.environ) -> bool:
    """True if the variable is set, to a value other than 0."""
    return environ.get(name, "") not in ("", "0")


def has_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def recorded_value(name: str, value: str) -> str:
    """Returns the value for a known variable or a simple on/off switch, and otherwise `HIDDEN`."""
    is_plain_switch = _SWITCH.fullmatch(value) and not has_secret_name(name)
    is_known = name in PERFORMANCE_VARIABLES or name in NCCL_VARIABLES
    return value if is_known or is_plain_switch else HIDDEN


def recorded_variables(environ: Mapping[str, str], other_names: Iterable[str]) -> dict[str, str]:
    """Returns the known variables that are set, and those of `other_names`."""
    names = sorted(PERFORMANCE_VARIABLES.union(other_names))
    return {name: recorded_value(name, environ[name]) for name in names if name in environ}
