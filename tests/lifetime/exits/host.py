"""The Python host, through ctypes. It never shuts down. matrix.js describes its arguments and what it prints."""

import _ctypes
import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from ctypes import byref, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

OK, TIMEOUT, DEVICE_LOST, EXITING = 0, 7, 8, 10
BROKEN, MISSED = 99, 75
WHEN_DONE = 1
PATIENCE_MS = 60_000
FOUR = c_uint64(4)

ENDING, STATE = sys.argv[1:3]
CODE, PAUSE_US, SPIN_MS = map(int, sys.argv[3:6])
HOLD_FILE = f"{os.environ['TMPDIR']}/held" if "EXITS_HOLD" in os.environ else None


class Arg(ctypes.Structure):
    _fields_ = [("opaque", c_uint64 * 3)]


class LaunchConfig(ctypes.Structure):
    _fields_ = [("struct_size", c_size_t), ("shape", c_uint32 * 6), ("shared_bytes", c_uint32), ("flags", c_uint32)]


class Failure(Exception):
    """Its arguments are the status and the message."""


libc = ctypes.CDLL(None)
ctypes.CDLL("build/tests/exits/crashes.so")
cuhold = ctypes.CDLL("dist/lib/libcuhold.so")
cuhold.cuhold_last_error.restype = ctypes.c_char_p
cuhold.cuhold_arg_buffer.restype = cuhold.cuhold_arg_u64.restype = Arg
go = threading.Event()
threads: list[threading.Thread] = []


def call(name: str, *args: object, expect: int = OK) -> None:
    status = getattr(cuhold, f"cuhold_{name}")(*args)
    if status != expect:
        raise Failure(status, cuhold.cuhold_last_error())


def make(name: str, *args: object) -> c_uint64:
    handle = c_uint64()
    call(name, *args, byref(handle))
    return handle


def start(body: Callable[[], object]) -> None:
    def run() -> None:
        try:
            body()
        except Exception as error:
            if error.args[:1] != (EXITING,):
                os.write(2, f"{error!r}\n".encode())
                os._exit(BROKEN)

    threads.append(threading.Thread(target=run, daemon=True))
    threads[-1].start()


def until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.0002)


def exit_when_told() -> None:
    go.wait()
    libc.exit(CODE)


@ctypes.CFUNCTYPE(None, c_void_p, c_int32)
def exit_in_callback(_context: int, status: int) -> None:
    if status != (DEVICE_LOST if STATE == "lost" else OK):
        os._exit(BROKEN)
    exit_when_told()


class Gpu:
    def __init__(self, instance: c_uint64) -> None:
        self.device = make("device_open", instance, 0)
        self.stream, self.side = (make("stream_create", self.device) for _ in range(2))
        with open("tests/lifetime/exits/kernels.ptx", "rb") as file:
            ptx = file.read()
        module = make("module_load", self.device, ptx, c_uint64(len(ptx)))
        self.kernels = {name: make("module_kernel", module, name.encode()) for name in ("count", "spin", "fault")}
        self.job(41)

    def launch(self, stream: c_uint64, name: str, word: c_uint64) -> None:
        one = LaunchConfig(ctypes.sizeof(LaunchConfig), (1,) * 6)
        args = (Arg * 2)(cuhold.cuhold_arg_buffer(word), cuhold.cuhold_arg_u64(c_uint64(SPIN_MS * 1_000_000)))
        call("launch", stream, self.kernels[name], byref(one), args, c_size_t(1 if name == "count" else 2))

    def read(self, stream: c_uint64, word: c_uint64) -> int:
        value = c_int32()
        call("download", stream, word, c_uint64(0), byref(value), FOUR, PATIENCE_MS)
        return value.value

    def job(self, value: int) -> None:
        stream, word = make("stream_create", self.device), make("buffer_alloc", self.device, FOUR)
        call("upload", stream, word, c_uint64(0), byref(c_int32(value)), FOUR, PATIENCE_MS)
        self.launch(stream, "count", word)
        assert self.read(stream, word) == value + 1
        call("close", word)
        call("close", stream)

    def watch(self, stream: c_uint64) -> None:
        if ENDING == "exit_in_callback":
            make("watch_callback", stream, WHEN_DONE, exit_in_callback, None)


# Each state gives a function that checks that it still holds.


def opening(instance: c_uint64) -> Callable[[], object]:
    start(lambda: make("device_open", instance, 0))
    if HOLD_FILE:
        until(lambda: os.path.exists(HOLD_FILE))
    return lambda: threads[0].is_alive() or os._exit(MISSED)


def idle(instance: c_uint64) -> Callable[[], object]:
    gpu = Gpu(instance)
    gpu.watch(gpu.side)
    return lambda: call("device_wait", gpu.device, PATIENCE_MS)


def kernel(instance: c_uint64) -> Callable[[], object]:
    gpu = Gpu(instance)
    started = make("buffer_alloc", gpu.device, FOUR)
    gpu.launch(gpu.stream, "spin", started)
    until(lambda: gpu.read(gpu.side, started))
    gpu.watch(gpu.side)
    return lambda: call("stream_wait", gpu.stream, 0, expect=TIMEOUT)


def busy(instance: c_uint64) -> Callable[[], object]:
    gpu = Gpu(instance)
    jobs = [0, 0, 0]

    def work(index: int) -> None:
        while True:
            gpu.job(jobs[index])
            jobs[index] += 1

    for index in range(len(jobs)):
        start(lambda index=index: work(index))
    until(lambda: all(jobs))
    gpu.watch(gpu.side)
    return lambda: all(thread.is_alive() for thread in threads) or os._exit(BROKEN)


def lost(instance: c_uint64) -> Callable[[], object]:
    gpu = Gpu(instance)
    word = make("buffer_alloc", gpu.device, FOUR)
    gpu.launch(gpu.stream, "fault", word)
    gpu.watch(gpu.stream)
    gpu.launch(gpu.side, "count", word)
    call("stream_wait", gpu.stream, PATIENCE_MS, expect=DEVICE_LOST)
    return lambda: call("check", gpu.device, expect=DEVICE_LOST)


class Linger:
    """Keeps the interpreter finalising for long enough to end each thread that wants to run Python."""

    def __del__(self, sleep: Callable[[float], None] = time.sleep) -> None:
        sleep(0.05)


def callback(instance: c_uint64) -> Callable[[], object]:
    gpu = Gpu(instance)
    running: list[None] = []

    @ctypes.CFUNCTYPE(c_int32, c_void_p, c_int32)
    def stay(_context: int, _status: int) -> int:
        running.append(None)
        while True:
            time.sleep(0.0002)

    # Modules that are still imported are the first things that finalising destroys.
    sys.modules["linger"] = Linger()
    in_process = os.environ.get("CUHOLD_MODE") != "isolated"
    for _ in range(100):
        make("watch_callback", gpu.side, WHEN_DONE, stay, None)
        if in_process:
            call("stream_call", gpu.stream, stay, None, None, c_size_t(0))
    until(lambda: len(running) == 1 + in_process)
    return lambda: call("check", gpu.device)


def end() -> None:
    if ENDING == "return":
        return
    if ENDING == "dlclose":
        _ctypes.dlclose(cuhold._handle)
        time.sleep(0.02)
        sys.exit(CODE)
    if ENDING == "exit":
        sys.exit(CODE)
    if ENDING == "_exit":
        os._exit(CODE)
    if ENDING == "exception":
        raise RuntimeError("from the host")
    if ENDING in ("exit_on_thread", "exit_in_callback"):
        go.set()
    else:
        os.kill(os.getpid(), {"sigint": signal.SIGINT, "sigterm": signal.SIGTERM}[ENDING])
    while True:
        time.sleep(1)


def main() -> None:
    reach = {state.__name__: state for state in (opening, idle, kernel, busy, lost, callback)}[STATE]
    check = reach(make("init", None))
    if ENDING == "exit_on_thread":
        start(exit_when_told)
    time.sleep(PAUSE_US / 1e6)
    check()
    print(f"reached {STATE} at {time.time_ns() // 1_000_000}", flush=True)
    if HOLD_FILE:
        os.unlink(HOLD_FILE)
    end()


if __name__ == "__main__":
    main()
