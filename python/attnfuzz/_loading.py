"""Finds the kernels in a file."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from attnfuzz._kernel import Declaration, declaration_of


class NotLoaded(Exception):
    """The message says why."""


def module_of(path: Path) -> tuple[list[str], str]:
    """Return the folders that a file's imports search first, and its name as a module."""
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file():
        parts.insert(0, root.name)
        root = root.parent
    folders = dict.fromkeys(map(str, (root, Path.cwd())))
    return [*folders], ".".join(parts).removesuffix(".__init__")


def _import_file(path: Path) -> ModuleType:
    folders, name = module_of(path)
    sys.path[:0] = folders
    if folders[0] != str(path.parent):
        return importlib.import_module(name)
    if name in sys.modules:
        name = f"_kernel_{name}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, loader, origin=str(path))
    )
    module.__file__ = str(path)
    sys.modules[name] = module
    loader.exec_module(module)
    return module


def load_kernels(path: str) -> dict[str, Declaration]:
    """Return the kernels of a file, or PyTorch's back ends, by name."""
    if path.lower() == "torch":
        return importlib.import_module("attnfuzz._backends").kernels()  # type: ignore[no-any-return]
    if not Path(path).is_file():
        raise NotLoaded("there is no such file")
    members = vars(_import_file(Path(os.path.abspath(path))))
    found = {name: kernel for name, it in members.items() if (kernel := declaration_of(it))}
    if not found:
        raise NotLoaded("it has no function at its top level that is marked @attnfuzz.kernel(...)")
    return found
