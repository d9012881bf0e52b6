"""What the Python contenders share: their side of the protocol in contender.js, and the jobs.

The jobs are those of the same names in calls.h, copies.h and small.h.
"""

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter as now
from typing import Any, NoReturn


def skip(reason: str) -> NoReturn:
    print("skip", reason, flush=True)
    sys.exit()


def require(*packages: str) -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            skip(f"{package} is not installed")


require("numpy")

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Action = Callable[[], object]
# Makes an array of a length and a type, pageable or pinned.
Empty = Callable[[int, type], Array]
# Uploads the first two arrays, averages them REPEATS times, and returns once the result is in the third.
Pass = Callable[[Array, Array, Array], None]
# Runs the small job on the first array, and returns once the result is in the second.
Small = Callable[[Array, Array], None]
Answer = list[float | str]
Round = Callable[[], Answer]
# Called once for each size, to prepare its rounds.
Job = Callable[[int], Round]

KERNELS = "tests/harness/kernels/kernels.ptx"
MEAN_KERNEL = "kernels/mean.ptx"
REPEATS = 10
BURSTS = 10
STREAMS = 8
SMALL_LENGTH = 1024
SMALL_AMOUNTS = (1, 2, 3)


@dataclass
class Slot:
    """The small job as a graph on a stream of its own, from and to the pinned array `staging`."""

    staging: Array
    launch: Action
    wait: Action
    # What the graph needs kept from the collector.
    uses: object


def each(seconds: list[float]) -> Answer:
    return [sum(seconds) / len(seconds), "each", *seconds]


def check(right: object) -> None:
    if not right:
        raise ValueError("wrong result")


def renew(array: Array) -> None:
    array += np.random.default_rng().integers(1, 1000, dtype=array.dtype)


@dataclass
class Peer:
    """A library's calls on one stream. `count_one` launches a kernel that adds 1 to what `counted` downloads."""

    count_one: Action
    counted: Callable[[], int]
    wait: Action

    def wake(self) -> int:
        """Keeps the GPU's switch from another process out of the figures, and gives the count."""
        self.count_one()
        return self.counted()

    def launch(self, count: int) -> Answer:
        count_one, wait, seconds = self.count_one, self.wait, []
        before = self.wake()
        for _ in range(count):
            start = now()
            count_one()
            wait()
            seconds.append(now() - start)
        check(self.counted() == before + count)
        return each(seconds)

    def burst(self, count: int) -> Answer:
        count_one, seconds = self.count_one, []
        before = self.wake()
        for _ in range(BURSTS):
            start = now()
            for _ in range(count):
                count_one()
            seconds.append((now() - start) / count)
            self.wait()
        check(self.counted() == before + BURSTS * count)
        return each(seconds)

    def sustained(self, count: int) -> Answer:
        count_one = self.count_one
        before = self.wake()
        start = now()
        for _ in range(count):
            count_one()
        self.wait()
        seconds = now() - start
        check(self.counted() == before + count)
        return [seconds / count]

    def allocate(self, allocate_and_free: Callable[[int], None]) -> Job:
        """`allocate_and_free` does that for 1 MiB, a given number of times."""

        def run(count: int) -> Answer:
            self.wake()
            allocate_and_free(1)
            start = now()
            allocate_and_free(count)
            self.wait()
            return [(now() - start) / count]

        return lambda count: partial(run, count)

    def copies(self, make: Callable[[Array, Array], tuple[Action, Action]], empty: Empty = np.empty) -> Job:
        """`make` gives an upload of its first array, and a blocking download of that into its second."""

        def prepare(size: int) -> Round:
            source, target = empty(size // 8, np.int64), empty(size // 8, np.int64)
            source[:] = np.arange(len(source))
            upload, download = make(source, target)

            def run() -> Answer:
                renew(source)
                self.wake()
                start = now()
                upload()
                self.wait()
                middle = now()
                download()
                end = now()
                check(np.array_equal(source, target))
                return [size / (middle - start), size / (end - middle)]

            return run

        return prepare

    def average(self, make: Callable[[int], Pass], empty: Empty = np.empty) -> Job:
        def prepare(length: int) -> Round:
            inputs = [np.random.default_rng().random(out=empty(length, np.float64)) for _ in range(3)]
            result, perform = empty(length, np.float64), make(length)

            def run() -> Answer:
                inputs.append(inputs.pop(0))
                x, y, _ = inputs
                self.wake()
                start = now()
                perform(x, y, result)
                seconds = now() - start

                step = 8192  # Keeps the temporaries in the cache.
                for at in range(0, length, step):
                    part = slice(at, at + step)
                    check(np.array_equal(result[part], (x[part] + y[part]) * 0.5))
                return [seconds]

            return run

        return prepare

    def small_runs(self, count: int, time: Callable[[list[tuple[Array, Array]]], Answer]) -> Round:
        inputs = np.arange(count * SMALL_LENGTH, dtype=np.int32).reshape(count, SMALL_LENGTH)
        outputs = inputs.copy()
        runs = list(zip(inputs, outputs))

        def run() -> Answer:
            renew(inputs)
            self.wake()
            answer = time(runs)
            check(np.array_equal(outputs, inputs + sum(SMALL_AMOUNTS)))
            return answer

        return run

    def small(self, make: Callable[[], Small]) -> Job:
        def time(perform: Small, runs: list[tuple[Array, Array]]) -> Answer:
            seconds = []
            for source, target in runs:
                start = now()
                perform(source, target)
                seconds.append(now() - start)
            return each(seconds)

        return lambda count: self.small_runs(count, partial(time, make()))

    def small_graph(self, capture: Callable[[], Slot]) -> Job:
        def perform(slot: Slot, source: Array, target: Array) -> None:
            slot.staging[:] = source
            slot.launch()
            slot.wait()
            target[:] = slot.staging

        return self.small(lambda: partial(perform, capture()))

    def flight(self, capture: Callable[[], Slot]) -> Job:
        def time(slots: list[Slot], runs: list[tuple[Array, Array]]) -> Answer:
            start = now()
            for i in range(len(runs) + STREAMS):
                slot = slots[i % STREAMS]
                if i >= STREAMS:
                    slot.wait()
                    runs[i - STREAMS][1][:] = slot.staging
                if i < len(runs):
                    slot.staging[:] = runs[i][0]
                    slot.launch()
            return [(now() - start) / len(runs)]

        return lambda count: self.small_runs(count, partial(time, [capture() for _ in range(STREAMS)]))

    def serve(self, version: str, own_jobs: dict[str, Job]) -> None:
        """Runs jobs until standard input ends."""
        jobs: dict[str, Job] = {
            "launch": lambda count: partial(self.launch, count),
            "burst": lambda count: partial(self.burst, count),
            "sustained": lambda count: partial(self.sustained, count),
            **own_jobs,
        }
        rounds: dict[str, Round] = {}
        print("ready", version, flush=True)
        for line in sys.stdin:
            name, size = line.split()
            try:
                if line not in rounds:
                    rounds[line] = jobs[name](int(size))
                print("done", " ".join(map(str, rounds[line]())), flush=True)
            except Exception as error:
                print("failed", f"{type(error).__name__}:", *str(error).split(), flush=True)
