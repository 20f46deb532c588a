"""Makes the tensors of a call, saves them, and runs `verify` on them."""

import json
import shlex

import numpy as np
import torch
from safetensors.torch import save_file


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def attend(t, out_dtype=None, **options):
    """Adds a right `out`: computed in float64, and rounded once."""
    q, k, v = (t[name].double() for name in "qkv")
    out = torch.nn.functional.scaled_dot_product_attention(
        q, k, v, enable_gqa=q.dim() == 4, **options
    )
    return t | {"out": out.to(out_dtype or t["q"].dtype)}


def inputs(dtype=torch.float16):
    shapes = {"q": (2, 4, 5, 16), "k": (2, 2, 9, 16), "v": (2, 2, 9, 8)}
    return {name: normal(*shape, seed=ord(name)).to(dtype) for name, shape in shapes.items()}


def call(dtype=torch.float16, **options):
    return attend(inputs(dtype), **options)


def each(t, change):
    return {name: change(x) for name, x in t.items()}


def changed(t, name, index, value):
    copy = t[name].clone()
    copy[index] = value
    return t | {name: copy}


class Verifier:
    """Saves tensors as safetensors and arrays as a folder, and runs `verify` on them."""

    def __init__(self, run, folder):
        self.run, self.folder, self.count = run, folder, 0

    def save(self, t, metadata=None, version=None):
        self.count += 1
        path = self.folder / f"tensors{self.count}"
        if isinstance(next(iter(t.values())), torch.Tensor):
            save_file(each(t, lambda x: x.contiguous().clone()), path, metadata)
            return path
        path.mkdir()
        for name, array in t.items():
            with open(path / f"{name}.npy", "wb") as file:
                np.lib.format.write_array(file, array, version)
        return path

    def start(self, t, words):
        path = self.save(t) if isinstance(t, dict) else t
        self.count += 1
        return self.run("verify", str(path), *shlex.split(words), "-o", f"run{self.count}")

    def trial(self, t, words, status):
        done = self.start(t, words)
        assert done.returncode == status, done.stdout + done.stderr
        results = self.folder / f"run{self.count}" / "results.jsonl"
        return json.loads(results.read_text().splitlines()[-1]) | {"report": done.stdout}

    def passes(self, t, words=""):
        return self.trial(t, words, 0)

    def fails(self, t, words=""):
        return self.trial(t, words, 1)

    def refuses(self, t, cause, words=""):
        done = self.start(t, words)
        assert done.returncode == 2, done.stdout + done.stderr
        assert done.stderr.count("\n") == 1 and cause in done.stderr, done.stderr
