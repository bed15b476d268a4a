"""Small files in the formats of Liger-Kernel, FlashInfer and nccl-tests, with made-up values."""

import json

_LIGER_HEADER = (
    "kernel_name,kernel_provider,kernel_operation_mode,metric_name,metric_unit,x_name,x_label,"
    "x_value,y_value_50,y_value_20,y_value_80,extra_benchmark_config_str,gpu_name,timestamp,"
    "liger_version"
)


def liger(*rows):
    return "\n".join((_LIGER_HEADER, *rows, ""))


def liger_row(kernel="norm", value=0.25, at="2025-03-01 23:59:00", **changes):
    row = {"metric": "speed,ms", "config": {"M": 8}, "gpu": "NVIDIA L4", "version": "0.5.0"}
    metric, config, gpu, version = (row | changes).values()
    quoted = json.dumps(config).replace('"', '""')
    return f'{kernel},ours,full,{metric},H,width,1024,{value},0,9,"{quoted}",{gpu},{at},{version}'


def flashinfer(*rows):
    return "".join(",".join(map(str, cells)) + "\n" for cells in (rows[0], *map(dict.values, rows)))


def flashinfer_row(**changes):
    row = {"routine": "mm", "median_time": 0.125, "std_time": 0.01, "tflops": 50.5}
    row |= {"tb_per_sec": 1.5, "backend": "fast", "m": 16, "s_kv": "", "n_group": None}
    row |= {"out_dtype": "torch.bfloat16", "refcheck": True, "no_cuda_graph": False}
    return row | {"use_cupti": True, "random_seed": 42, "case_tag": None} | changes


NCCL_COLUMNS = "size count type redop root time algbw busbw #wrong time algbw busbw #wrong"


def nccl_log(*rows, program="all_reduce_perf", columns=NCCL_COLUMNS, outcome="0 OK", graph=0):
    """The output of four ranks on two hosts. A `program` or `outcome` of None is not printed."""
    lines = [
        program and f"# Collective test starting: {program}",
        f"# nThread 1 nGpus 1 minBytes 8 maxBytes 4096 agg iters: 1 validation: 1 graph: {graph}",
        "# Using devices",
        *(
            f"#  Rank  {n} Group  0 Pid  7{n} on  10-box{n // 2} device  {n % 2} [0x1b] NVIDIA L4"
            for n in range(4)
        ),
        "NCCL version 2.21.5+cuda12.4",
        "#                          out-of-place            in-place",
        f"#   {columns}",
        "#    (B)  (elements)    (us)  (GB/s)  (GB/s)     (us)  (GB/s)  (GB/s)",
        *rows,
        outcome and f"# Out of bounds values : {outcome}",
    ]
    return "".join(f"{line}\n" for line in lines if line)


def nccl_row(case="4096 1024 float sum -1", time=20.5, wrong=0, wrong_in_place=0):
    return f"   {case}   {time}  0.20  0.30  {wrong}    19.5  0.21  0.32  {wrong_in_place}"
