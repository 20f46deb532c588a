"""PyTorch as a peer: a case's own tensors, timed as `attnfuzz bench` times a kernel."""

import ctypes
import functools
import itertools
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

BACK_ENDS = {
    "flash": SDPBackend.FLASH_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
}
FORMATS = {"f16": torch.float16, "bf16": torch.bfloat16}
# These five are those of runner/timing.c and runner/device_gpu.cu. The card's clock falls under a
# steady load, so the pauses between samples matter too.
WARM_UP_SECONDS = 0.05
MEASURED_SECONDS = 0.25
SAMPLES = range(5, 200)
SHORT_MICROSECONDS = 1000
STALL_CYCLES = 400_000

COPIES = 50


def machine() -> str:
    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    return f"{torch.cuda.get_device_name()}, {versions}"


def keys_of(case: str) -> dict[str, str]:
    return dict(word.split("=") for word in case.split())


def inputs_of(case: str, library: Path) -> list[torch.Tensor]:
    """Return Q, K, V and, if there is a mask, the bias with minus infinity where it hides a key.

    That is the one form in which PyTorch takes both, and making it is not timed. K and V are not
    paged, and all entries must have the same lengths.
    """
    keys = keys_of(case)
    b, hq, nq, nk, d = (int(keys[key]) for key in ("b", "hq", "nq", "nk", "d"))
    hkv = int(keys.get("hkv", hq))
    empty = functools.partial(torch.empty, device="cuda", dtype=FORMATS[keys["dtype"]])

    def shape_of(name: str) -> list[int]:
        shared = keys.get(f"{name}_broadcast", "")
        return [1 if axis in shared else n for axis, n in zip("bhqk", (b, hq, nq, nk), strict=True)]

    tensors = [empty(b, hq, nq, d), empty(b, hkv, nk, d), empty(b, hkv, nk, d)]
    if "mask" in keys:
        tensors += [empty(shape_of("mask"), dtype=torch.bool), empty(shape_of("bias"))]
    lengths = torch.tensor([nq] * b + [nk] * b, dtype=torch.int32).pin_memory()
    generate = ctypes.CDLL(str(library)).afz_bench_inputs
    generate.restype = ctypes.c_bool
    data = (ctypes.c_void_p * 5)(*(tensor.data_ptr() for tensor in tensors))
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    if not generate(case.encode(), data, ctypes.c_void_p(lengths.data_ptr()), stream):
        raise ValueError(f"{case} is no case")
    torch.cuda.synchronize()
    if "mask" in keys:
        tensors[3:] = [torch.where(tensors[3], tensors[4], -math.inf)]
    return tensors


def median_microseconds(call: Callable[..., object], tensors: list[torch.Tensor]) -> float:
    """Replay a graph of one call on each of enough copies of the tensors to keep the L2 cold."""
    cache = torch.cuda.get_device_properties(0).L2_cache_size
    output_bytes = tensors[0].nbytes
    copies = math.ceil(3 * cache / (output_bytes + sum(tensor.nbytes for tensor in tensors)))
    rotation = [tensors] + [[tensor.clone() for tensor in tensors] for _ in range(copies - 1)]
    graph = torch.cuda.CUDAGraph()
    call(*tensors)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        graph.capture_begin()
        for each in rotation:
            call(*each)
        graph.capture_end()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def sample(stalls: bool) -> float:
        if stalls:
            torch.cuda._sleep(STALL_CYCLES)  # so that the graph's own launch is not counted
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return 1000 * float(start.elapsed_time(end)) / copies

    is_short = min(sample(True), sample(True)) < SHORT_MICROSECONDS

    def samples_for(seconds: float) -> list[float]:
        samples: list[float] = []
        stop = time.monotonic() + seconds
        while len(samples) < SAMPLES.start or (len(samples) in SAMPLES and time.monotonic() < stop):
            samples.append(sample(is_short))
        return samples

    samples_for(WARM_UP_SECONDS)
    return statistics.median(samples_for(MEASURED_SECONDS))


def time_flash_backward(tensors: list[torch.Tensor], causal: bool) -> float:
    """Call the operator itself, so that autograd adds nothing. dO is drawn here."""
    aten = torch.ops.aten
    out, lse, *rest = aten._scaled_dot_product_flash_attention(*tensors, is_causal=causal)

    def backward(*inputs: torch.Tensor) -> object:
        return aten._scaled_dot_product_flash_attention_backward(
            *inputs, *rest[:4], 0.0, causal, *rest[4:6]
        )

    return median_microseconds(backward, [torch.randn_like(out), *tensors, out, lse])


def time_back_ends(names: tuple[str, ...], case: str, library: Path) -> dict[str, float]:
    """Return each back end's time on the case, in microseconds."""
    tensors = inputs_of(case, library)
    keys = keys_of(case)
    causal, gqa = "causal" in keys, tensors[0].shape[1] != tensors[1].shape[1]
    if "grad" in keys:
        return {"flash": time_flash_backward(tensors, causal)}
    attend = functools.partial(scaled_dot_product_attention, is_causal=causal, enable_gqa=gqa)
    times = {}
    for name in names:
        with sdpa_kernel(BACK_ENDS[name]):
            times[name] = median_microseconds(attend, tensors)
    return times


def copy_rate() -> float:
    """Return the terabytes that a large copy reads and writes in a second."""
    source = torch.randn(1 << 28, device="cuda")
    target = torch.empty_like(source)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(COPIES)]
    for event in events:  # In a graph, the copy would go to a slower engine.
        target.copy_(source)
        event.record()
    torch.cuda.synchronize()
    times = [float(start.elapsed_time(end)) for start, end in itertools.pairwise(events)]
    return 2 * source.nbytes / statistics.median(times) / 1e9
