"""torch_counters.py SCENARIO: trains a little, and prints PyTorch's own counters."""

import json
import os
import sys

import torch
from torch import nn

STEPS = 2


def train(model, loss_of, optimizer=torch.optim.Adam):
    optimizer = optimizer(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        loss_of(model).backward()
        optimizer.step()
        optimizer.zero_grad()


def make_mlp():
    return nn.Sequential(nn.Linear(1000, 3000), nn.ReLU(), nn.Linear(3000, 10)).cuda()


def mlp_loss(model):
    return model(torch.randn(333, 1000, device="cuda")).sum()


def mlp():
    train(make_mlp(), mlp_loss)
    torch.cuda.empty_cache()
    train(make_mlp(), mlp_loss)


def resnet():
    import torchvision

    images = torch.randn(8, 3, 224, 224, device="cuda")
    train(torchvision.models.resnet50().cuda(), lambda model: model(images).sum(), torch.optim.SGD)


def gpt2():
    import transformers

    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=3))
        ids = torch.randint(100, (4, 256))

    def loss_of(model):
        with torch.autocast("cuda", torch.bfloat16):
            return model(ids, labels=ids).loss

    train(model, loss_of)
    model.gradient_checkpointing_enable()
    train(model, loss_of)


def lstm():
    words = torch.randn(50, 16, 128, device="cuda")
    train(nn.LSTM(128, 256, num_layers=2).cuda(), lambda model: model(words)[0].sum())


def loader():
    rows = torch.utils.data.TensorDataset(torch.randn(256, 1000))
    model = make_mlp()
    for (batch,) in torch.utils.data.DataLoader(rows, 64, num_workers=2, pin_memory=True):
        model(batch.cuda(non_blocking=True)).sum().backward()


def graph():
    model, recorded = make_mlp(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        mlp_loss(model).backward()
    model.zero_grad()
    with torch.cuda.graph(recorded):
        mlp_loss(model).backward()
    for _ in range(3):
        recorded.replay()


def distributed():
    from torch.distributed.fsdp import FullyShardedDataParallel

    rank = int(os.environ["RANK"])
    torch.cuda.set_device(rank)
    torch.distributed.init_process_group("nccl")
    ballast = torch.empty(rank << 22, device="cuda")
    train(nn.parallel.DistributedDataParallel(make_mlp()), mlp_loss)
    train(FullyShardedDataParallel(make_mlp()), mlp_loss)
    torch.distributed.destroy_process_group()
    del ballast


globals()[sys.argv[1]]()
torch.cuda.synchronize()
counters = [torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]
os.write(1, f"{json.dumps([os.getpid(), *counters])}\n".encode())
