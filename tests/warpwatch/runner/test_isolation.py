import json

SOURCE = """
    import json, random, threading
    import torch._inductor.config as inductor

    torch.backends.cudnn.benchmark = True

    MISCHIEF = {
        "flag": lambda: torch.set_float32_matmul_precision("medium"),
        "newer_flag": lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        "dtype": lambda: torch.set_default_dtype(torch.float64),
        "gradients": lambda: torch.set_grad_enabled(False),
        "threads": lambda: torch.set_num_threads(3),
        "variable": lambda: os.environ.update(LEFT_BEHIND="1"),
        "folder": lambda: os.chdir("/"),
        "autocast": lambda: torch.autocast("cpu").__enter__(),
        "thread": lambda: threading.Thread(target=time.sleep, args=(60,), daemon=True).start(),
        "denormals": lambda: torch.set_flush_denormal(True),
        "inductor": lambda: setattr(inductor, "max_autotune", True),
        "none": int,
    }

    @ww.benchmark(axes={"mischief": MISCHIEF})
    def cell(mischief):
        x = torch.randn(2, 2)
        print(json.dumps([
            x.tolist(), random.random(), str((x @ x).dtype), torch.is_grad_enabled(), os.getcwd(),
            torch.get_num_threads(), "LEFT_BEHIND" in os.environ, threading.active_count(),
            sys.float_info.min / 2, inductor.max_autotune,
            torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.benchmark,
        ]))
        MISCHIEF[mischief]()
        return int
"""


def test_every_cell_starts_from_the_same_state_and_seed(cpu, write):
    results = cpu.run(write("mischief.py", SOURCE))
    assert {result.status for result in results.values()} == {"ok"}
    (state,) = {result.log for result in results.values()}
    assert json.loads(state)[-2:] == [False, True]
    assert results["cell flag"].environment["flags"]["float32_matmul_precision"] == "medium"


def test_a_variant_sets_variables_before_torch_loads_and_overrides_the_files_flags(cpu, write):
    source = write(
        "variant.py",
        """
        torch.backends.cudnn.benchmark = True

        @ww.benchmark
        def cell():
            print(torch.get_num_threads(), torch.backends.cudnn.benchmark)
            return int
        """,
    )
    result = cpu.run(source, env={"OMP_NUM_THREADS": "1"}, flags={"cudnn.benchmark": False})["cell"]
    assert result.log == "1 False\n"
    assert result.environment["variables"]["OMP_NUM_THREADS"] == "1"
    assert result.environment["flags"]["cudnn.benchmark"] is False
