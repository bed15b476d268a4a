import torch

import warpwatch as ww


def inputs(sizes):
    return [(torch.randn(size, 64, device="cuda"),) for size in sizes]


def scale(x):
    return x.sin().cos().tanh().exp().sqrt().log().abs().neg() * 2


@ww.benchmark(axes={"buckets": [None, (16, 32)]}, modes=["cudagraph", "compile-cudagraph"])
def stream(buckets):
    return ww.Case(scale, calls=inputs([*range(3, 27, 2)] * 2), buckets=buckets, reference=scale)


@ww.benchmark(modes=["cudagraph"])
def spoilt_by_padding():
    return ww.Case(lambda x: x - x.mean(0), calls=inputs([3, 5]), buckets=[8])


@ww.benchmark(modes=["compile-cudagraph"])
def mutating():
    return ww.Case(lambda x: x.mul_(-1) + 1, args=inputs([8])[0], reference=lambda x: 1 - x)


@ww.benchmark(modes=["eager"])
def compiled_by_hand():
    compiled, calls = torch.compile(scale, mode="reduce-overhead"), inputs(range(3, 15))

    def run():
        for call in calls:
            compiled(*call)

    for _ in range(3):
        run()
    return run


@ww.benchmark(modes=["compile-cudagraph"])
def convolving():
    conv = torch.nn.Conv2d(8, 8, 3, device="cuda").half().requires_grad_(False)
    x = torch.randn(2, 8, 16, 16, device="cuda").half()
    return ww.Case(lambda x: conv(x).relu(), args=(x,), reference=lambda x: conv(x).clamp(min=0))


@ww.benchmark(modes=["compile-cudagraph"])
def waiting():
    @torch.library.custom_op("cases::waits", mutates_args=())
    def waits(x: torch.Tensor) -> torch.Tensor:
        return x * x.max().item()

    waits.register_fake(torch.empty_like)
    return ww.Case(lambda x: waits(x + 1) + 1, args=inputs([8])[0])


@ww.benchmark(axes={"buckets": [None, (8,)]}, modes=["cudagraph"])
def into_a_buffer(buckets):
    calls = [(x, torch.zeros_like(x)) for (x,) in inputs([3, 5, 5])]

    def double(x, out):
        torch.mul(x, 2, out=out)

    return ww.Case(double, calls=calls, buckets=buckets, reference=lambda x, _: x + x)


@ww.benchmark(modes=["compile-cudagraph"])
def partly_unsafe():
    @torch.library.custom_op("cases::unsafe", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
    def unsafe(x: torch.Tensor) -> torch.Tensor:
        return x * x.max().item()

    unsafe.register_fake(torch.empty_like)
    return ww.Case(lambda x: unsafe(x + 1).sin().argmax(1), args=inputs([8])[0])
