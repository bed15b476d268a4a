import torch

import warpwatch as ww


def randn(*shape, **options):
    return torch.randn(*(shape or (4096,)), device="cuda", **options)


def with_first_kernel_left_out(x):
    middle, side = torch.empty_like(x), torch.cuda.Stream()

    def call():
        with torch.cuda.stream(side):
            torch.mul(x, 2, out=middle)
        if not torch.cuda.is_current_stream_capturing():
            side.synchronize()
        return middle + 1

    torch.cuda.synchronize()
    return ww.Case(call, reference=lambda: x * 2 + 1)


@ww.benchmark
def bad_left_out():
    return with_first_kernel_left_out(randn())


@ww.benchmark
def bad_left_out_and_self_seeded():
    torch.manual_seed(7)
    return with_first_kernel_left_out(randn())


@ww.benchmark
def bad_left_out_with_constant_inputs():
    return with_first_kernel_left_out(torch.ones(4096, device="cuda"))


@ww.benchmark
def bad_last_kernel_left_out():
    def call(x):
        doubled, out = x * 2, torch.empty_like(x)
        return out if torch.cuda.is_current_stream_capturing() else torch.add(doubled, 1, out=out)

    return ww.Case(call, args=(randn(),))


@ww.benchmark
def good_in_place():
    return ww.Case(torch.Tensor.add_, args=(randn(), randn()), reference=lambda x, y: x + y)


@ww.benchmark
def good_reset():
    x, start = randn(), randn()
    return ww.Case(lambda: x.mul_(2), reset=lambda: x.copy_(start), reference=lambda: start * 2)


@ww.benchmark
def good_counter():
    x, steps = randn(), torch.zeros((), dtype=torch.int64, device="cuda")
    return ww.Case(lambda: x * steps.add_(1), reference=lambda: x * (steps + 1))


@ww.benchmark
def good_indices():
    table, index = randn(100, 64), torch.randint(100, (500,), device="cuda")
    return ww.Case(
        lambda t, i: t.index_select(0, i), args=(table, index), reference=lambda t, i: t[i]
    )


@ww.benchmark
def good_sizes_that_follow_the_seed():
    rows = int(torch.randint(10, 1000, ()))
    table, index = randn(rows, 8), torch.randint(rows, (500,), device="cuda")
    return ww.Case(lambda: table.index_select(0, index), reference=lambda: table[index])


@ww.benchmark
def good_integers():
    x = torch.randint(-(2**60), 2**60, (4096,), device="cuda")
    return ww.Case(lambda x: x >> 3, args=(x,), reference=lambda x: x // 8)


@ww.benchmark
def good_dropout():
    dropout = torch.nn.functional.dropout
    return ww.Case(dropout, args=(randn(),), reference=dropout)


@ww.benchmark
def good_batch_norm():
    x = randn(32, 16)
    return ww.Case(
        torch.nn.BatchNorm1d(16, device="cuda"),
        args=(x,),
        reference=lambda x: (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt(),
    )


@ww.benchmark(axes={"zeroed": [True, False]})
def good_training_step(zeroed):
    model, x = torch.nn.Linear(64, 64, device="cuda"), randn(8, 64)
    optimizer = torch.optim.Adam(model.parameters(), capturable=True)

    def step():
        model(x).square().mean().backward()
        optimizer.step()

    return ww.Case(step, reset=optimizer.zero_grad if zeroed else None)


@ww.benchmark
def good_atomics():
    index, values, out = torch.randint(8, (4096,), device="cuda"), randn(), randn(8)
    return ww.Case(
        lambda: out.index_add_(0, index, values),
        reference=lambda: out.double().index_add(0, index, values.double()),
    )


@ww.benchmark
def good_default_stream_set_up():
    with torch.cuda.stream(torch.cuda.default_stream()):
        x = randn(2**22)
    return ww.Case(torch.neg, args=(x,), reference=lambda x: -x)


@ww.benchmark(axes={"into": ["new", "buffer"], "provider": ["writes", "idle"]})
def stale(into, provider):
    """The idle provider gets the very blocks in which the one before it left the answer."""
    x, buffer = randn(), torch.empty(4096, dtype=torch.int64, device="cuda")

    def call():
        out = buffer if into == "buffer" else torch.empty_like(buffer)
        return out.copy_(x * 100) if provider == "writes" else out

    return ww.Case(call, reference=lambda: (x * 100).long())


@ww.benchmark
def good_fp8():
    x = randn().to(torch.float8_e4m3fn)
    return ww.Case(torch.clone, args=(x,), reference=lambda x: x)


@ww.benchmark
def host_counter():
    x, calls = randn(), []

    def call():
        calls.append(None)
        return x * len(calls)

    return call
