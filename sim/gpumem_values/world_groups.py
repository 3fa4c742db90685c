"""torch.distributed's groups under `--world-size`: they are made without the absent ranks."""

from __future__ import annotations

import ctypes
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import parse_qs, urlparse

import torch

from . import driver, start, world
from .world_store import SharedStore

Function = Callable[..., Any]

nccl = ctypes.PyDLL("libgpumem-stand-ins.so")
c10d: Any = None


@functools.lru_cache(maxsize=256)
def as_array(members: tuple[int, ...]) -> Any:
    return (ctypes.c_int * len(members))(*members)


def expect(members: Sequence[int], peer: int = -1) -> None:
    """NCCL's stand-in may be about to make a communicator for them."""
    nccl.gpumem_nccl_expect(as_array(tuple(members)), len(members), peer)


def members_of(group: Any) -> list[int]:
    places = c10d._world.pg_group_ranks.get(group or c10d._get_default_group())
    if places is None:
        raise world.refusal("the program made a process group without torch.distributed's help")
    return sorted(places, key=places.get)


def check_place(rank: int, size: int) -> None:
    if (rank, size) != (world.RANK, world.SIZE):
        raise world.refusal(
            f"the program joins as rank {rank} of {size}, but is to be rank {world.RANK} of "
            f"--world-size {world.SIZE}; give the size that it uses, or have it take both from "
            "RANK and WORLD_SIZE and start it by python, torchrun or accelerate launch"
        )


def meet(url: str, **_: Any) -> Iterator[tuple[Any, int, int]]:
    query = {name: values[0] for name, values in parse_qs(urlparse(url).query).items()}
    rank = int(query.get("rank", os.environ.get("RANK", world.RANK)))
    size = int(query.get("world_size", os.environ.get("WORLD_SIZE", world.SIZE)))
    check_place(rank, size)
    yield SharedStore(), rank, size


def around(name: str) -> Callable[[Function], None]:
    """Replaces that function. The new one gets the old, and its arguments by name."""

    def replace(new: Function) -> None:
        old = getattr(c10d, name, None)
        if old is None:
            return
        signature = inspect.signature(old)

        @functools.wraps(old)
        def both(*args: Any, **kwargs: Any) -> Any:
            return new(old, signature.bind(*args, **kwargs).arguments)

        setattr(c10d, name, both)

    return replace


def new_group(make: Function, given: dict[str, Any]) -> Any:
    if not given["global_ranks_in_group"]:
        if given["backend"] in ("mpi", "ucc"):
            raise world.refusal(f"only NCCL and Gloo can be answered for, not {given['backend']}")
        check_place(given["group_rank"], given["group_size"])
        world.note_joined()
        start()
        store = given["store"]
        while isinstance(store, c10d.PrefixStore):
            store = store.underlying_store
        if not isinstance(store, SharedStore):
            given["store"] = SharedStore()
    # Or a thread would poll the store, and need Python while that is ending.
    os.environ.update(TORCH_NCCL_DUMP_ON_TIMEOUT="0", TORCH_NCCL_PROPAGATE_ERROR="0")
    expect(given["global_ranks_in_group"] or range(world.SIZE))
    return make(**given)


def split_group(split: Function, given: dict[str, Any]) -> Any:
    parent = members_of(given.get("parent_pg"))
    parts = [[parent[place] for place in part] for part in given.get("split_ranks") or []]
    expect(next((part for part in parts if world.RANK in part), []))
    return split(**given)


def absent_source(given: dict[str, Any]) -> int | None:
    members = members_of(given.get("group"))
    place = given.get("group_src")
    source = (given.get("src") or 0) if place is None else members[place]
    return None if source in world.RUNNING else source


def is_member(given: dict[str, Any]) -> bool:
    return not c10d._rank_not_in_group(given.get("group"))


def broadcast_objects(broadcast: Function, given: dict[str, Any]) -> Any:
    if not is_member(given) or (source := absent_source(given)) is None:
        return broadcast(**given)
    if any(one is None for one in given["object_list"]):
        raise world.lack_of(source, "an object")
    driver.note(driver.CAVEAT, f"For a list of objects, it was assumed that {world.SAME}.")
    return None


def receive_objects(receive: Function, given: dict[str, Any]) -> Any:
    if not is_member(given) or (source := absent_source(given)) is None:
        return receive(**given)
    if "object_list" in given:
        world.note_peer(members_of(given.get("group")), source)
    raise world.lack_of(source, "an object, such as the shapes of a pipeline's stage,")


def unconnected(gloo: Any) -> Any:
    """Gloo would wait for every rank. world_host.py does its work, so it need never connect."""
    is_lazy = "lazy_init" in gloo.create_default_device.__doc__

    class ProcessGroupGloo(gloo):  # type: ignore[misc]
        def __init__(self, _: Any, rank: int, size: int, *__: Any, **___: Any) -> None:
            os.environ.update(GLOO_SOCKET_IFNAME="lo", TORCH_GLOO_LAZY_INIT="1")
            # Before PyTorch 2.8, nothing but the backend itself looks at its place.
            place = (rank, size) if is_lazy else (0, 1)
            super().__init__(torch.distributed.HashStore(), *place)
            backends.append(self)

    backends: list[Any] = []
    return ProcessGroupGloo


def change(module: Any) -> None:
    global c10d
    c10d = module
    handlers = sys.modules["torch.distributed.rendezvous"]._rendezvous_handlers
    handlers.update(dict.fromkeys(["env", "tcp", "file"], meet))
    vars(sys.modules["torch.distributed"])["TCPStore"] = SharedStore
    c10d._store_based_barrier = lambda *_, **__: None
    if hasattr(c10d, "ProcessGroupGloo"):
        c10d.ProcessGroupGloo = unconnected(c10d.ProcessGroupGloo)
    around("_new_process_group_helper")(new_group)
    around("split_group")(split_group)
    around("broadcast_object_list")(broadcast_objects)
    around("recv_object_list")(receive_objects)
    around("scatter_object_list")(receive_objects)
