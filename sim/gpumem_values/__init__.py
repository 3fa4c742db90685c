"""Gives PyTorch's small tensors their values on the simulator, where kernels do not run.

The guard loads this package while `import torch` is under way. It waits until PyTorch first uses
CUDA, and only then wraps the operators. docs/architecture.md has the design.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable

# Each is called at every import, until it returns True.
watchers: list[Callable[[], bool]] = []


class ImportWatch:
    """A finder that finds nothing."""

    @staticmethod
    def find_spec(*_: object) -> None:
        # They are off the list meanwhile, since they may import something themselves.
        waiting, watchers[:] = watchers[:], []
        watchers.extend([watcher for watcher in waiting if not watcher()])


@functools.cache
def start() -> None:
    from . import driver

    # The driver looks for PyTorch when it starts, which may have been before the import.
    driver.library.gpumem_sim_distrust_uploads()
    try:
        from . import operators, triton_kernels

        operators.start()
    except (AttributeError, TypeError) as error:
        version = sys.modules["torch"].__version__
        lack = f"gpumem cannot compute values with PyTorch {version}, so all read as zeros"
        driver.note(driver.CAVEAT, f"{lack}: {error}")
    else:
        watchers.append(operators.expect_more)
        if not triton_kernels.wrap_once_imported():
            watchers.append(triton_kernels.wrap_once_imported)


def wait_for_cuda() -> bool:
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or getattr(cuda.__spec__, "_initializing", False):
        return False
    cuda._lazy_call(start)
    return True


watchers.append(wait_for_cuda)
sys.meta_path.insert(0, ImportWatch)
if "GPUMEM_WORLD_FOLDER" in os.environ:
    from .world_imports import Finder

    sys.meta_path.insert(1, Finder)
