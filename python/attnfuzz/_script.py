"""Writes a finding as a PyTorch script that needs nothing of attnfuzz."""

import dataclasses
import importlib
import os
import re
import textwrap
from pathlib import Path

import torch

from attnfuzz import _abi
from attnfuzz._call import Call
from attnfuzz._case import Case
from attnfuzz._loading import module_of
from attnfuzz._phrases import fields_in
from attnfuzz._script_checks import check_lines
from attnfuzz._script_tensors import Tensors

_STAND_IN = """\
# A stand-in for the decorator, so that the kernel's file imports without attnfuzz.
sys.modules["attnfuzz"] = Mock(
    unsafe=True,
    kernel=lambda prepare=None, **_: lambda f: setattr(f, "prepare", prepare) or f,
    Decline=NotImplementedError,
    Case=SimpleNamespace,
)
sys.path[:0] = {folders!r}
kernel = getattr(importlib.import_module({module!r}), {name!r})
margins = []


def workspace(shape, dtype, zero=False):
    wanted = torch.empty(shape, dtype=dtype, device="meta")
    {memory}
    return memory.fill_(0 if zero else 255).view(dtype).view(wanted.shape)
"""
_WITH_MARGINS = """\
whole = torch.full((wanted.nbytes + 8192,), 255, dtype=torch.uint8, device=device)
    before, memory, after = whole.split([4096, wanted.nbytes, 4096])
    margins.extend([before, after])"""
_AT_A_FENCE = "memory = fenced(wanted.nbytes, torch.uint8)[: wanted.nbytes]"
_OWN_CALL = """\
case.state = kernel.prepare and kernel.prepare(q, k, v, case)
result = kernel(q, k, v, case)
if result is not None:
    out, lse = result if isinstance(result, (tuple, list)) else (result, None)"""
_IMPORTS = {
    "importlib.": "import importlib",
    "sys.": "import sys",
    "inf": "from math import inf",
    "nan": "from math import nan",
    "Path(": "from pathlib import Path",
    "SimpleNamespace": "from types import SimpleNamespace",
    "Mock(": "from unittest.mock import Mock",
}
_SEGMENTS = """\
import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"  # for `fenced`
"""


def _used_pages(case: Case) -> list[int] | None:
    table = case.page_indices if case.page_table is None else case.page_table
    return None if table is None else sorted(set(table.flatten().tolist())) or [0]


class ScriptWriter:
    """`path` is the kernel's file, or `torch`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.tensors = Tensors()
        self.calls: list[str] = []
        self.imports: dict[str, str] = {}

    def add(self, order: _abi.Script, name: str, call: Call) -> None:
        if order.first:
            fenced = order.kind == b"crash" and call.out.is_cuda
            self.tensors, self.calls = Tensors(order.kind == b"overwrite", fenced), []
        own = self.path.lower() != "torch"
        setup, launch = self._own_call(call) if own else self._back_end_call(name, call)
        before, after = check_lines(call, order, own) if order.last else ([], [])
        if call.gradients:
            leaves, backward = call.gradients.source()
            setup, after = [*leaves, *setup], [backward, "", *after]
        action = "\n".join([*setup, *before, launch, "", *after]).strip()
        may_draw = "by MPFR" not in action
        self.calls.append("\n".join([*self._inputs(call, action, may_draw), "", action]))
        if order.last:
            self._save(order, name, call.declared.device)

    def _back_end_call(self, name: str, call: Call) -> tuple[list[str], str]:
        backends = importlib.import_module("attnfuzz._backends")
        self.imports = backends.IMPORTS
        return [], backends.source_of(name, call.q, call.k, call.case).text().strip()

    def _own_call(self, call: Call) -> tuple[list[str], str]:
        names = [f.name for f in dataclasses.fields(Case) if f.name not in ("state", "workspace")]
        fields = [f"{n}={'None' if getattr(call.case, n) is None else n}" for n in names]
        case = f"case = SimpleNamespace({', '.join(fields)}, workspace=workspace)"
        places = [f"{name} = {self.tensors.unwritten(it)}" for name, it in call.places.items()]
        return [*places, textwrap.fill(case, 100, subsequent_indent="    ")], _OWN_CALL

    def _inputs(self, call: Call, action: str, may_draw: bool) -> list[str]:
        given = {"q": call.q, "k": call.k, "v": call.v}
        given |= {field: getattr(call.case, field) for field in fields_in(action)}
        if call.gradients:
            given["dout"] = call.gradients.dout
        lines = []
        for name, value in given.items():
            if isinstance(value, torch.Tensor):
                pages = _used_pages(call.case) if name in ("k", "v") else None
                source = self.tensors.source(
                    name, value.detach(), may_draw and name in "qkv", pages
                )
                lines.append(f"{name} = {source}")
            elif value is not None and name not in ("state", "workspace"):
                lines.append(f"{name} = {value!r}")
        return lines

    def _save(self, order: _abi.Script, name: str, device: str) -> None:
        script = Path(os.fsdecode(order.path))
        body = [f'device = "{device}"']
        if self.tensors.saved:
            torch.save(self.tensors.saved, script.with_suffix(".pt"))
            body.append('saved = torch.load(Path(__file__).with_suffix(".pt"))')
        if not self.imports:
            folders, module = module_of(Path(os.path.abspath(self.path)))
            memory = _AT_A_FENCE if self.tensors.fenced else _WITH_MARGINS
            body += ["", _STAND_IN.format(folders=folders, module=module, name=name, memory=memory)]
        if any("laid_out(" in call for call in self.calls):
            body += [self.tensors.helpers()]
        calls = "\n\n".join(self.calls)
        if self.tensors.fenced:
            calls = "for at_start in (False, True):\n" + textwrap.indent(calls, "    ")
        text = "\n".join([*body, "", calls])
        imports = [
            [line for word, line in table.items() if re.search(rf"\b{re.escape(word)}", text)]
            for table in (_IMPORTS, self.imports)
        ]
        where = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
        detail = order.detail.decode(errors="replace")
        title = f"{Path(self.path).name}:{name}, PyTorch {torch.__version__} on {where}: {detail}"
        head = textwrap.wrap(title, 100, initial_indent="# ", subsequent_indent="# ")
        head += [_SEGMENTS] * self.tensors.fenced
        lines = [*head, *imports[0], "import torch", *imports[1], "", text, ""]
        script.write_text("\n".join(lines), encoding="utf-8")
