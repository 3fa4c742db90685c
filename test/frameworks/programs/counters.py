import atexit
import json
import os
import time

import torch


def say(**more):
    """Prints PyTorch's own counters in one write, since ranks share the pipe."""
    torch.cuda.synchronize()
    peaks = [torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]
    os.write(1, f"{json.dumps({'pid': os.getpid(), 'peaks': peaks, **more})}\n".encode())


# With or without gpumem, PyTorch 2.16 aborts if its autograd thread is still tidying up when the
# interpreter ends.
atexit.register(time.sleep, 0.1)
