"""The contender that uses PyTorch. Its one kernel for the average is lerp, which is exact for these inputs."""

from functools import partial

from peer import REPEATS, SMALL_AMOUNTS, SMALL_LENGTH, Action, Array, Pass, Peer, Slot, Small, require, skip

require("torch")

import numpy as np
import torch
from encoder import ENCODER_JOBS
from frames import copies_alone
from products import model, product, small_product

if not torch.cuda.is_available():
    skip("PyTorch finds no GPU")


def direct(length: int) -> Pass:
    """As PyTorch's guide to non_blocking and pin_memory() advises for pageable tensors: copy without pinning."""
    a, b, c = (torch.empty(length, dtype=torch.float64, device="cuda") for _ in range(3))

    def run(x: Array, y: Array, result: Array) -> None:
        a.copy_(torch.from_numpy(x), non_blocking=True)
        b.copy_(torch.from_numpy(y), non_blocking=True)
        for _ in range(REPEATS):
            torch.lerp(a, b, 0.5, out=c)
        torch.from_numpy(result).copy_(c)

    return run


def staged(length: int) -> Pass:
    """Tuned by the caller, who keeps pinned twins of the arrays. PyTorch copies to and from those on every core."""
    a, b, c = (torch.empty(length, dtype=torch.float64, device="cuda") for _ in range(3))
    pinned_a, pinned_b, pinned_c = (torch.empty(length, dtype=torch.float64, pin_memory=True) for _ in range(3))

    def run(x: Array, y: Array, result: Array) -> None:
        a.copy_(pinned_a.copy_(torch.from_numpy(x)), non_blocking=True)
        b.copy_(pinned_b.copy_(torch.from_numpy(y)), non_blocking=True)
        for _ in range(REPEATS):
            torch.lerp(a, b, 0.5, out=c)
        torch.from_numpy(result).copy_(pinned_c.copy_(c))

    return run


def empty_pinned(length: int, dtype: type) -> Array:
    return torch.empty(length * np.dtype(dtype).itemsize, dtype=torch.uint8, pin_memory=True).numpy().view(dtype)


def copies(source: Array, target: Array) -> tuple[Action, Action]:
    buffer = torch.empty(len(source), dtype=torch.int64, device="cuda")
    upload = partial(buffer.copy_, torch.from_numpy(source), non_blocking=True)
    return upload, partial(torch.from_numpy(target).copy_, buffer)


def allocate_and_free(count: int) -> None:
    empty, dtype, device = torch.empty, torch.uint8, torch.device("cuda")
    for _ in range(count):
        empty(1 << 20, dtype=dtype, device=device)


def small() -> Small:
    values = torch.empty(SMALL_LENGTH, dtype=torch.int32, device="cuda")

    def run(source: Array, target: Array) -> None:
        values.copy_(torch.from_numpy(source), non_blocking=True)
        for amount in SMALL_AMOUNTS:
            values.add_(amount)
        torch.from_numpy(target).copy_(values)

    return run


def capture() -> Slot:
    values = torch.empty(SMALL_LENGTH, dtype=torch.int32, device="cuda")
    staging = torch.empty(SMALL_LENGTH, dtype=torch.int32, pin_memory=True)
    graph, stream, usual = torch.cuda.CUDAGraph(), torch.cuda.Stream(), torch.cuda.current_stream()
    values.add_(0)  # Loads the kernel, which a capture must not do.
    with torch.cuda.graph(graph, stream=stream):
        values.copy_(staging, non_blocking=True)
        for amount in SMALL_AMOUNTS:
            values.add_(amount)
        staging.copy_(values, non_blocking=True)

    def launch() -> None:
        torch.cuda.set_stream(stream)
        graph.replay()
        torch.cuda.set_stream(usual)

    return Slot(staging.numpy(), launch, stream.synchronize, uses=values)


with torch.inference_mode():
    counter = torch.zeros(1, dtype=torch.int32, device="cuda")
    peer = Peer(partial(counter.add_, 1), lambda: int(counter.item()), torch.cuda.current_stream().synchronize)
    peer.serve(
        f"PyTorch {torch.__version__}",
        {
            "average": peer.average(direct),
            "average-staged": peer.average(staged),
            "copy": peer.copies(copies),
            "copy-pinned": peer.copies(copies, empty_pinned),
            "frames-pinned": copies_alone,
            "allocate": peer.allocate(allocate_and_free),
            "small": peer.small(small),
            "small-graph": peer.small_graph(capture),
            "flight-graph": peer.flight(capture),
            "product": product,
            "small-product": small_product,
            "model": model,
            **ENCODER_JOBS,
        },
    )
