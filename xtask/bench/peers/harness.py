"""What bench.py and scale.py share: their flags, the device, and the clock."""

import argparse
import ctypes
import json
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

Call = Callable[[], Any]
# Calls stop after so many seconds, however few they are. One of pycocotools takes about a minute.
PATIENCE = 30
# The others compute on the CPU wherever their inputs are, or are not given the device.
CUDA_PEERS = ("jax", "jax-checkpoint", "folx", "torch", "torch-compile", "torchopt")

FLAGS = argparse.Namespace(device="cpu", tf32=False)


def parse_flags(description: str | None, peers: Iterable[str]) -> argparse.Namespace:
    """Reads the command line into `FLAGS`. It must be called before JAX is imported."""
    peers = list(peers)
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", choices=peers, action="append")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--tf32", action="store_true", help="let CUDA's matrix units round f32 to 10 bits")
    parser.add_argument("--seconds", type=float, default=1.5, help="the least time to keep calling a workload")
    parser.add_argument("--announce", action="store_true", help="print a line with no times before each workload")
    parser.add_argument("workloads", nargs="*")
    parser.parse_args(namespace=FLAGS)
    able = [peer for peer in peers if FLAGS.device == "cpu" or peer in CUDA_PEERS]
    FLAGS.peer = FLAGS.peer or able
    if unable := [peer for peer in FLAGS.peer if peer not in able]:
        parser.error(f"--device cuda: {', '.join(unable)} is timed on the CPU only")
    if FLAGS.tf32 and FLAGS.device == "cpu":
        parser.error("--tf32 needs --device cuda")
    # With one platform named, JAX fails where it would fall back on the CPU.
    os.environ["JAX_PLATFORMS"] = FLAGS.device
    if FLAGS.device == "cuda":
        os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "tensorfloat32" if FLAGS.tf32 else "highest"
        # Or JAX would take most of the card from PyTorch.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return FLAGS


@cache
def torch_device() -> Any:
    import torch

    if FLAGS.device == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = FLAGS.tf32
        torch.backends.cudnn.benchmark = True
    return torch.device(FLAGS.device)


def to_torch(value: Any) -> Any:
    import torch

    if isinstance(value, list | tuple):
        return [to_torch(v) for v in value]
    return torch.from_numpy(value).to(torch_device())


def until_ready(call: Call) -> Call:
    """A call of PyTorch's that waits for its kernels."""
    import torch

    if FLAGS.device == "cpu":
        return call

    def waiting() -> None:
        call()
        torch.cuda.synchronize()

    # The arguments' copies are not the first call's work.
    torch.cuda.synchronize()
    return waiting


def bind_torch(f: Any, args: Any, compile_graph: bool) -> Call:
    import torch

    f, tensors = torch.compile(f) if compile_graph else f, to_torch(args)
    return until_ready(lambda: f(*tensors))


def bind_jax(f: Any, args: Any) -> Call:
    import jax

    try:
        jax.devices()
    except (AssertionError, RuntimeError) as error:
        raise SystemExit(f"--device {FLAGS.device}: JAX has no such device; is its plugin installed? {error}") from None
    f, args = jax.jit(f), jax.block_until_ready(jax.device_put(args))
    return lambda: jax.block_until_ready(f(*args))


def seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def begin(workload: str, peer: str) -> bool:
    """Whether the workload was asked for."""
    wanted = not FLAGS.workloads or workload in FLAGS.workloads
    if wanted and FLAGS.announce:
        show({"workload": workload, "peer": peer})
    return wanted


def timings(workload: str, peer: str, call: Call, least_calls: int) -> dict[str, Any]:
    first = seconds(call)
    later: list[float] = []
    total = 0.0
    while (len(later) < least_calls or total < FLAGS.seconds) and total < PATIENCE:
        later.append(seconds(call))
        total += later[-1]
    row = {"workload": workload, "peer": peer, "first_s": first, "median_s": statistics.median(later)}
    if FLAGS.device == "cuda":
        row |= {"device": "cuda", "tf32": FLAGS.tf32}
        if peer.startswith("torch"):
            row["device_peak_mb"] = cuda_peak_mb(call)
    # That takes glibc, Linux's /proc, and one more call.
    elif platform.libc_ver()[0] == "glibc" and min(later) < PATIENCE:
        row["peak_mb"] = resident_peak_mb(call)
    return row


def resident_peak_mb(call: Call) -> float:
    """How far the process's resident memory rises during a call."""

    def status(field: str) -> int:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    call()
    return (status("VmHWM") - before) * 1024 / 1e6


def cuda_peak_mb(call: Call) -> float:
    """How far PyTorch's tensors on the card rise during a call."""
    import torch

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def show(row: dict[str, Any]) -> None:
    print(json.dumps(row), flush=True)
