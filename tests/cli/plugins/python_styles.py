"""Python kernels for test_python.py, as a module of a package: ways to write one, and to fail."""

import ctypes
import functools
import subprocess
import sys

import numpy as np
import torch

from attnfuzz import assert_attention  # noqa: F401  (a finding's script must get past this)

from .mine import attend, cpu, plain

FIRST_TO_IMPORT_TRITON = "triton" not in sys.modules


def doubling(function):
    return functools.wraps(function)(lambda *arguments: 2 * function(*arguments))


@doubling
@cpu()
def style_wrapped(q, k, v, case):
    return plain(q, k, v, case)


def shared(q, k, v, case):
    assert FIRST_TO_IMPORT_TRITON  # or TRITON_INTERPRET could not be set here
    return plain(q, k, v, case)


style_f16 = cpu(dtypes=["f16"])(shared)
style_bf16 = cpu(dtypes=["bf16"])(shared)


@cpu()
def style_reordered(q, k, v, case):
    b, h, n, d = q.shape
    scratch = case.workspace(np.prod(q.shape), q.dtype).copy_(plain(q, k, v, case).flatten())
    return case.out.view(b, n, h, d).transpose(1, 2).copy_(scratch.view(q.shape))


@cpu(variants={"only": {"tile": 16}})
def style_consuming(q, k, v, case):
    case.params.pop("tile")
    return plain(q, k.transpose_(2, 3).mT, v, case)


def widen(q):
    return q.double()


@cpu()
def compiled(q, k, v, case):
    wide = torch.compile(widen, backend="eager", dynamic=False, fullgraph=True)(q)
    return plain(wide, k, v, case).to(q.dtype)


@cpu()
def waits_for_a_compiler(q, k, v, case):
    subprocess.run("echo > started; sleep 600", shell=True)


def just_before(tensor):
    ctypes.memset(tensor.data_ptr() - 2, 1, 2)


@cpu(layout="bshd")
def fault_order(q, k, v, case):
    case.out.as_strided([q.numel()], [1]).copy_(plain(q, k, v, case).flatten())


@cpu(features=["lse"])
def fault_lse_format(q, k, v, case):
    out, lse = attend(q, k, v, case.scale)
    return out, lse.half()


@cpu(domain="mask=random")
def fault_mask(q, k, v, case):
    case.mask.logical_not_()
    return plain(q, k, v, case)


@cpu()
def fault_out(q, k, v, case):
    just_before(case.out)
    return plain(q, k, v, case)


@cpu()
def fault_workspace(q, k, v, case):
    just_before(case.workspace(5, torch.int32))
    return plain(q, k, v, case)
