"""As rank 17 of 64, asks for what only another rank knows, and prints each error."""

import json

import torch
import torch.distributed as dist


def spawned():
    dist.init_process_group("nccl", init_method="tcp://127.0.0.1:1", rank=0, world_size=2)


def an_object():
    torch.cuda.set_device(1)
    dist.init_process_group("cpu:gloo,cuda:nccl")
    dist.broadcast_object_list([None], src=0)


def a_size(device="cuda"):
    size = torch.tensor([0, -1], device=device)
    dist.broadcast(size, src=0)
    size.tolist()


def a_size_on_the_cpu():
    a_size("cpu")


def a_shape():
    shape = torch.empty(3, dtype=torch.int64, device="cuda")
    dist.recv(shape, src=1)
    shape.tolist()


def a_key():
    dist.TCPStore("127.0.0.1", 1, 64, False).get("vocabulary")


errors = {}
for ask in (spawned, an_object, a_size, a_size_on_the_cpu, a_shape, a_key):
    try:
        errors[ask.__name__] = repr(ask())
    except RuntimeError as error:
        errors[ask.__name__] = str(error)
print(json.dumps(errors))
dist.destroy_process_group()
