"""Changes libraries' modules for `--world-size` as each is imported, before any other sees it."""

from __future__ import annotations

import importlib
import importlib.machinery
from collections.abc import Sequence
from types import ModuleType
from typing import Any

# Each with our module, and its function that takes theirs.
CHANGED_BY = {
    "torch.distributed.distributed_c10d": (".world_groups", "change"),
    "torch.distributed.launcher.api": (".world_launcher", "change"),
    "torch.multiprocessing.spawn": (".world_launcher", "change_spawn"),
    "torch.distributed.checkpoint.default_planner": (".world_checks", "change_checkpoints"),
    "deepspeed.runtime.zero.utils": (".world_checks", "change_zero"),
}


class Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        ours, change = CHANGED_BY[self.name]
        getattr(importlib.import_module(ours, __package__), change)(module)


class Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in CHANGED_BY else None
        if spec is not None and spec.origin is not None:
            spec.loader = Loader(name, spec.origin)
        return spec
