"""Kernels that make their own output, and write its last row only in a process's first call."""

import functools
import itertools
import os

import torch

import attnfuzz

declared = functools.partial(attnfuzz.kernel, device=os.environ["DEVICE"], head_dims=[16])
calls = itertools.count()
lasting = []

if os.environ["DEVICE"] == "cpu":  # hand a block out again for certain, as the GPU's allocator does
    pool = {}
    torch.empty_like = lambda x: pool.setdefault(x.shape, x.new_empty(x.shape))


def fill(out, q, k, v, case):
    rows = slice(None, -1 if next(calls) else None)
    weights = (case.scale * q.double() @ k.double().mT).softmax(-1)
    out[:, :, rows] = (weights @ v.double())[:, :, rows]
    return out


@declared()
def output_first(q, k, v, case):
    return fill(torch.empty_like(q), q, k, v, case)


@declared()
def scratch_first(q, k, v, case):
    _scratch = q.new_empty(5000)
    return fill(torch.empty_like(q), q, k, v, case)


def split_free_memory(q, k, v, case):
    if not lasting:
        _hole = q.new_empty(600 * 1024 // q.itemsize)
        lasting.append(q.new_empty(1))


@declared(prepare=split_free_memory)
def between_holes(q, k, v, case):
    return fill(torch.empty_like(q), q, k, v, case)
