"""Under torchrun: sends objects, trains with DDP and both FSDPs, and says what each rank saw."""

import os

import counters
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
seen = {}
# So that the ranks differ.
ballast = torch.empty(rank << 22, device="cuda")


def sharded(model):
    for layer in [*model, model]:
        fully_shard(layer)
    return model


for wrap in (nn.parallel.DistributedDataParallel, FullyShardedDataParallel, sharded):
    model = wrap(nn.Sequential(*[nn.Linear(1024, 1024) for _ in range(4)]).cuda())
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        model(torch.randn(8, 1024, device="cuda")).sum().backward()
        optimizer.step()
    local = [p.to_local() if hasattr(p, "to_local") else p for p in model.parameters()]
    seen[wrap.__name__] = sum(p.numel() for p in local)

# Of unequal lengths, with the longest last, so that the size of the buffers has to be worked out.
seen["gathered"] = [None] * dist.get_world_size()
dist.all_gather_object(seen["gathered"], ["rank", str(rank) * (1 + 100 * rank)])
seen["broadcast"] = ["from 1" if rank == 1 else None]
dist.broadcast_object_list(seen["broadcast"], src=1)
seen["several"] = ["a", "bb" * 50, 3] if rank == 0 else [None] * 3
dist.broadcast_object_list(seen["several"], src=0)
total = torch.tensor([rank + 1.5], device="cuda")
dist.all_reduce(total)
dist.barrier()
seen["total"] = total.item()
counters.say(seen=seen)
dist.destroy_process_group()
