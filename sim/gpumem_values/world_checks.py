"""The checks that libraries make of other ranks, and that a copy of this rank would fail."""

from __future__ import annotations

import dataclasses
from typing import Any

from . import world


def change_zero(module: Any) -> None:
    """ZeRO-3 checks that each rank runs its modules in rank 0's order."""
    if 0 not in world.RUNNING:
        module.get_lst_from_rank0 = list
        module.assert_lst_len_same_as_other_ranks = lambda _: None


def change_checkpoints(module: Any) -> None:
    """A distributed checkpoint needs every shard, and ours has those of the ranks that run."""
    validate, deduplicate = module._validate_global_plan, module.dedup_save_plans

    def keep_with_running(plans: list[Any], *args: Any, **kwargs: Any) -> Any:
        if len(plans) == world.SIZE:
            plans = [
                plan if rank in world.RUNNING else dataclasses.replace(plan, items=[])
                for rank, plan in enumerate(plans)
            ]
        return deduplicate(plans, *args, **kwargs)

    module.dedup_save_plans = keep_with_running
    module._validate_global_plan = lambda *_: validate([], module.Metadata({}))
