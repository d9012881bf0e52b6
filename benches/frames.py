"""The job of the row `frames` for PyTorch: each frame goes up and comes down, with no filter, from pinned memory."""

from time import perf_counter as now

import torch
from peer import Answer, Round, check

IN_FLIGHT = 4


def copies_alone(height: int) -> Round:
    size, count = 3 * round(height * 16 / 9) * height, 2 * height
    inputs = [torch.randint(256, (size,), dtype=torch.uint8).pin_memory() for _ in range(IN_FLIGHT)]
    outputs = [torch.empty(size, dtype=torch.uint8, pin_memory=True) for _ in range(IN_FLIGHT)]
    buffers = [torch.empty(size, dtype=torch.uint8, device="cuda") for _ in range(IN_FLIGHT)]
    streams = [torch.cuda.Stream() for _ in range(IN_FLIGHT)]

    def copy(frames: int) -> None:
        for frame in range(frames):
            lane = frame % IN_FLIGHT
            with torch.cuda.stream(streams[lane]):
                buffers[lane].copy_(inputs[lane], non_blocking=True)
                outputs[lane].copy_(buffers[lane], non_blocking=True)
        torch.cuda.synchronize()

    def run() -> Answer:
        copy(IN_FLIGHT)
        start = now()
        copy(count)
        seconds = now() - start
        check(all(map(torch.equal, inputs, outputs)))
        return [count / seconds, seconds]

    return run
