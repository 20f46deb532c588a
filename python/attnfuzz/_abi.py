"""The structs of attnfuzz/kernel.h and runner/python.h."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
)
from typing import Any

INTERFACE_VERSION = 1
TIMED = -1
TEXT = 4096


def _all(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int64),
        *_all(c_int64 * 4, "shape stride"),
    )


class Problem(Structure):
    _fields_ = (
        *_all(c_uint32, "version size"),
        *_all(c_int32, "b hq hkv d dv nq nk"),
        *_all(Tensor, "q k v out lse"),
        *_all(c_float, "scale softcap"),
        *_all(c_int32, "causal top_left window_left window_right first_keys chunk alibi_signed"),
        *_all(Tensor, "mask bias sinks alibi_slopes q_descale k_descale v_descale"),
        *_all(c_void_p, "q_lengths k_lengths"),
        *_all(POINTER(c_int32), "host_q_lengths host_k_lengths"),
        *_all(c_void_p, "cu_seqlens_q cu_seqlens_k"),
        *_all(c_int32, "page_size page_table_stride"),
        *_all(c_void_p, "page_table page_indptr page_indices workspace"),
        ("workspace_size", c_size_t),
        ("params", POINTER(c_int64)),
        *_all(c_void_p, "context state"),
        *_all(Tensor, "grad_out grad_q grad_k grad_v grad_bias grad_sinks"),
    )


class Variant(Structure):
    _fields_ = (("name", c_char_p), ("params", c_int64 * 8))


Prepare = CFUNCTYPE(c_int, POINTER(c_void_p), POINTER(Problem), c_void_p)
Release = CFUNCTYPE(None, c_void_p)
Launch = CFUNCTYPE(c_int, POINTER(Problem), c_void_p)


class Kernel(Structure):
    _fields_ = (
        *_all(c_uint32, "version size"),
        *_all(c_char_p, "name summary"),
        ("device", c_int32),
        *_all(c_char_p, "formats features domain conventions contract"),
        *_all(c_int32, "alignment workspace_policy"),
        ("variants", POINTER(Variant)),
        *_all(c_void_p, "context choose decline workspace_size"),
        ("prepare", Prepare),
        ("release", Release),
        *_all(Launch, "launch backward"),
    )


class Script(Structure):
    _fields_ = (
        ("path", c_char * TEXT),
        ("kind", c_char * 16),
        ("detail", c_char * 240),
        ("element", c_char * 96),
        *_all(c_double, "got exact limit"),
        *_all(c_bool, "first last"),
    )


class Span(Structure):
    _fields_ = (("at", c_void_p), ("bytes", c_int64), *_all(c_int32, "poison tag"))


Load = CFUNCTYPE(c_int, c_char_p)
List = CFUNCTYPE(c_void_p, c_int)
Gather = CFUNCTYPE(c_int)
Action = CFUNCTYPE(None)


class Python(Structure):
    _fields_ = (
        ("load", Load),
        ("list", List),
        ("warm", Action),
        ("gather", Gather),
        ("reset", Action),
        ("poison", c_int32),
        ("script", Script),
        ("decoys", Span * 8),
        ("decoy_count", c_int32),
        ("outcome", c_char * 16),
        ("detail", c_char * 400),
        ("traceback", c_char * TEXT),
    )
