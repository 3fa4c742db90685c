"""The store at which ranks meet. Those that run share a file, and it answers for the others."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from typing import Any

from torch._C._distributed_c10d import FileStore, PrefixStore, Store

from . import world

# As long as PyTorch waits for a collective.
PATIENCE = 600
# NCCL's stand-in needs no unique id, so nobody waits for the rank that would have made it.
BACKENDS_KEY = re.compile(r"(.*/)?cuda/.*")
UNIQUE_ID = bytes(128)

file: Any = None
# PyTorch does not keep the Python half of a store alive.
stores: list[SharedStore] = []


def shared(name: str) -> Any:
    """A part of the file. Each rank's nth of that name is the same one."""
    global file
    if file is None:
        file = FileStore(str(world.FOLDER / "store"), -1)
    return PrefixStore(f"{name}/{file.add(f'{name} of {world.RANK}', 1)}", file)


def wait_for(store: Any, key: str, senders: Sequence[int]) -> bool:
    """False if none of them sets it."""
    deadline = time.monotonic() + PATIENCE
    while True:
        is_over = time.monotonic() > deadline or all(map(world.has_ended, senders))
        if store.check([key]):
            return True
        if is_over:
            return False
        time.sleep(0.01)


class SharedStore(Store):  # type: ignore[misc]
    """It takes TCPStore's arguments, and contacts no host."""

    def __init__(self, host_name: str = "127.0.0.1", port: int = 0, *_: Any, **__: Any) -> None:
        super().__init__()
        self.host, self.port = host_name, port
        self.keys = shared("store")
        self.own: dict[str, bytes] = {}
        stores.append(self)

    def set(self, key: str, value: Any) -> None:
        self.own[key] = value.encode() if isinstance(value, str) else bytes(value)
        self.keys.set(key, self.own[key])

    def like_own(self, key: str) -> bytes | None:
        """What this rank set under the key that has its number in place of an absent rank's."""
        for number in re.finditer(r"\d+", key):
            own = f"{key[: number.start()]}{world.RANK}{key[number.end() :]}"
            if own in self.own and int(number[0]) not in world.RUNNING:
                return self.own[own]
        return None

    def get(self, key: str) -> bytes:
        if BACKENDS_KEY.fullmatch(key):
            return self.own.get(key, UNIQUE_ID)
        if not self.keys.check([key]) and (like := self.like_own(key)) is not None:
            return like
        if not wait_for(self.keys, key, [rank for rank in world.RUNNING if rank != world.RANK]):
            raise world.refusal(
                f"rank {world.RANK} waits for the key '{key}' in the job's store, which no rank "
                "that ran has set; add the rank that sets it to --rank"
            )
        return bytes(self.keys.get(key))

    def add(self, key: str, amount: int) -> int:
        """A counter is nearly always a barrier, so the first rank counts for the absent too."""
        absent = world.SIZE - len(world.RUNNING) if world.RUNNING[0] == world.RANK else 0
        return int(self.keys.add(key, amount * (1 + absent)))

    def wait(self, keys: Sequence[str], *_: Any) -> None:
        for key in keys:
            self.get(key)

    def check(self, keys: Sequence[str]) -> bool:
        return all(self.keys.check([key]) or self.like_own(key) is not None for key in keys)

    def compare_set(self, key: str, expected: Any, desired: Any) -> bytes:
        return bytes(self.keys.compare_set(key, expected, desired))

    def delete_key(self, key: str) -> bool:
        self.own.pop(key, None)
        return bool(self.keys.delete_key(key))

    def num_keys(self) -> int:
        return int(self.keys.num_keys())

    def clone(self) -> SharedStore:
        return self
