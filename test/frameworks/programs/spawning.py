"""A script that starts its own ranks, as PyTorch's tutorial on DDP does."""

import os

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def work(rank, size):
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="12355")
    dist.init_process_group("nccl", rank=rank, world_size=size)
    torch.cuda.set_device(rank)
    ones = torch.ones(1, dtype=torch.int64, device="cuda")
    dist.all_reduce(ones)
    print("rank", rank, "counts", ones.item())
    torch.empty((1 + rank) << 24, dtype=torch.uint8, device="cuda")
    dist.destroy_process_group()


if __name__ == "__main__":
    cards = torch.cuda.device_count()
    mp.spawn(work, args=(cards,), nprocs=cards)
