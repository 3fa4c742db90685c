"""Changes libraries' modules for `--world-size` as each is imported, before any other sees it."""

from __future__ import annotations

import importlib
import importlib.machinery
from collections.abc import Sequence
from types import ModuleType
from typing import Any

# Ours has a function `change` that takes theirs.
CHANGED_BY = {
    "torch.distributed.distributed_c10d": ".world_groups",
    "torch.distributed.launcher.api": ".world_launcher",
    "deepspeed.runtime.zero.utils": ".world_deepspeed",
}


class Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        importlib.import_module(CHANGED_BY[self.name], __package__).change(module)


class Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in CHANGED_BY else None
        if spec is not None and spec.origin is not None:
            spec.loader = Loader(name, spec.origin)
        return spec
