"""A Python kernel's backward pass, which autograd makes."""

from collections.abc import Sequence

import torch

from attnfuzz import _abi
from attnfuzz._case import Case
from attnfuzz._kernel import Decline
from attnfuzz._strides import unexpanded
from attnfuzz._views import tensor_view


def _pages_of(case: Case, page_size: int) -> list[list[int]]:
    counts = [-(-keys // page_size) for keys in case.host_lengths]
    if case.page_table is not None:
        return [row[:count] for row, count in zip(case.page_table.tolist(), counts, strict=True)]
    assert case.page_indices is not None
    return [part.tolist() for part in case.page_indices.split(counts)]


class Gradients:
    """Makes the inputs whose gradients are wanted leaves of autograd's graph.

    `rows` and `keys` are the axes that Python sees of Q and of K.
    """

    def __init__(
        self,
        p: _abi.Problem,
        inputs: dict[str, torch.Tensor],
        case: Case,
        rows: Sequence[int] | None,
        keys: Sequence[int] | None,
    ) -> None:
        device = case.out.device.type
        axes = {"q": rows, "k": keys, "v": keys, "bias": None, "sinks": (1,)}
        self.dout = tensor_view(p.grad_out, device, rows)
        self.places = {
            name: tensor_view(tensor, device, axes[name])
            for name in axes
            if (tensor := getattr(p, f"grad_{name}")).data
        }
        self.leaves = {n: inputs[n] if n in inputs else getattr(case, n) for n in self.places}
        self.found: Sequence[torch.Tensor | None] = ()
        self.lengths = case.host_lengths
        self.page_size = p.page_size
        self.pages = _pages_of(case, p.page_size) if p.page_size else []
        self._refuse_what_autograd_cannot(case)
        if case.bias is not None and "bias" in self.places:
            self.places["bias"] = unexpanded(self.places["bias"])
            self.leaves["bias"] = unexpanded(case.bias).detach().requires_grad_()
            case.bias = self.leaves["bias"].expand(case.bias.shape)
        for leaf in self.leaves.values():
            leaf.requires_grad_()

    def _refuse_what_autograd_cannot(self, case: Case) -> None:
        if any(tensor.dtype.itemsize == 1 for tensor in (case.out, *self.leaves.values())):
            raise Decline("autograd would give an 8-bit tensor a gradient in 8 bits")
        used = [page for entry in self.pages for page in entry]
        for name in {"k", "v"} & set(self.leaves) if self.page_size else ():
            if len(set(used)) < len(used):
                raise Decline("autograd adds up the gradients of entries that share pages")
            if len(self.leaves[name]) > 2 * len(used) + 2:
                raise Decline("autograd would make a gradient for every page of the pool")

    def find(self, out: torch.Tensor) -> None:
        leaves = list(self.leaves.values())
        if out.requires_grad:
            self.found = torch.autograd.grad(out, leaves, self.dout, allow_unused=True)
        else:
            self.found = [None] * len(leaves)

    def gather(self) -> None:
        for (name, place), found in zip(self.places.items(), self.found, strict=True):
            if found is None:
                place.zero_()
            elif name in ("k", "v") and self.page_size:
                for b, (pages, keys) in enumerate(zip(self.pages, self.lengths, strict=True)):
                    place[b, :, :keys] = found[pages].transpose(0, 1).flatten(1, 2)[:, :keys]
            else:
                place.copy_(found)

    def source(self) -> tuple[list[str], str]:
        """Return a script's lines that go before the kernel's call, and the line after it."""
        names = {name: "bias_once" if name == "bias" else name for name in self.leaves}
        before = [f"{name}.requires_grad_()" for name in self.leaves if name != "bias"]
        if "bias" in names:
            once = ", ".join(f":{size}" for size in self.leaves["bias"].shape)
            before.append(f"bias_once = bias[{once}].detach().requires_grad_()")
            before.append("bias = bias_once.expand(bias.shape)")
        found = ", ".join(f"d{name}" for name in names)
        leaves = ", ".join(names.values())
        return before, f"[{found}] = torch.autograd.grad(out, [{leaves}], dout)"

    def element(self, name: str, index: list[int], case: Case) -> str:
        """Return a script's name for an element that the library names by logical indices."""
        if name in ("dk", "dv") and self.page_size:
            b, h, j, c = index
            index = [self.pages[b][j // self.page_size], h, j % self.page_size, c]
        elif name in ("dq", "dk", "dv") and case.cu_seqlens_q is not None:
            b, h, i, c = index
            lengths = case.host_q_lengths if name == "dq" else case.host_lengths
            index = [sum(lengths[:b]) + i, h, c]
        return f"{name}{index}"
