"""One rank of a job: parallel.py KIND... It trains in each way, and prints the peaks of each."""

import gc
import os
import sys
import tempfile
import time

import counters
import torch
import torch.distributed as dist
from torch import nn

WIDTH = 1024


def blocks(count):
    # Of a width that four ranks cannot share evenly.
    return nn.Sequential(
        *[
            nn.Sequential(nn.Linear(WIDTH, 4100), nn.GELU(), nn.Linear(4100, WIDTH))
            for _ in range(count)
        ],
        nn.Linear(WIDTH, 1001),
    ).cuda()


def train(model):
    optimizer = torch.optim.Adam(model.parameters(), foreach=False)
    for _ in range(3):
        loss = model(torch.randn(64, WIDTH, device="cuda")).sum()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def ddp():
    train(nn.parallel.DistributedDataParallel(blocks(2)))


def fsdp1():
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    policy = ModuleWrapPolicy([nn.Linear])
    train(FullyShardedDataParallel(blocks(2), auto_wrap_policy=policy, sync_module_states=True))


def fsdp2():
    from torch.distributed.fsdp import fully_shard

    model = blocks(2)
    for part in [*model, model]:
        fully_shard(part)
    train(model)
    return model


def checkpoint():
    from torch.distributed.checkpoint import load, save

    state = fsdp2().state_dict()
    save(state, checkpoint_id="saved")
    load(state, checkpoint_id="saved")


def tensor():
    from torch.distributed.tensor import parallel

    mesh = dist.init_device_mesh("cuda", (dist.get_world_size() // 2, 2), mesh_dim_names=("d", "t"))
    model = blocks(2)
    for block in model[:-1]:
        plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        parallel.parallelize_module(block, mesh["t"], plan)
    train(model)


def pipeline(gives_shapes=True):
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    place, stages = dist.get_rank(), dist.get_world_size()
    model = blocks(1 + place)[:-1]
    example = torch.empty(64, WIDTH, device="meta")
    needed = example.clone().requires_grad_()
    shapes = {"input_args": needed if place else example, "output_args": needed}
    device = torch.device("cuda", torch.cuda.current_device())
    stage = PipelineStage(model, place, stages, device, **(shapes if gives_shapes else {}))
    schedule = Schedule1F1B(stage, 8, loss_fn=nn.functional.mse_loss)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        batch = torch.randn(512, WIDTH, device="cuda")
        schedule.step(*[batch] * (place == 0), target=batch if place == stages - 1 else None)
        optimizer.step()
        optimizer.zero_grad()


def inferred_pipeline():
    pipeline(gives_shapes=False)


def zero3():
    import deepspeed

    config = {"train_micro_batch_size_per_gpu": 64, "zero_optimization": {"stage": 3}}
    config |= {"bf16": {"enabled": True}, "gradient_clipping": 1.0}
    with deepspeed.zero.Init(config_dict_or_path=config):
        model = blocks(2)
    optimizer = torch.optim.AdamW(model.parameters())
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    for _ in range(3):
        engine.backward(engine(torch.randn(64, WIDTH, device="cuda").bfloat16()).sum())
        engine.step()


def trainer():
    from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

    texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(2000, (96, 64))]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, max_steps=3, save_steps=3, report_to=[])
        model = GPT2LMHeadModel(GPT2Config(vocab_size=2000, n_embd=256, n_layer=2, n_head=4))
        job = Trainer(model, arguments, train_dataset=texts, eval_dataset=texts)
        job.train()
        job.evaluate()


def exchanges():
    """The checks that scripts make of each other, over NCCL and over Gloo."""
    rank, size = dist.get_rank(), dist.get_world_size()
    for group, device in [(None, "cuda"), (dist.new_group(backend="gloo"), "cpu")]:
        objects = [None] * size
        dist.all_gather_object(objects, {"steps": 3}, group=group)
        assert objects == [{"steps": 3}] * size
        count = torch.tensor([2], device=device)
        dist.all_reduce(count, group=group)
        assert count.item() == 2 * size
        seed = torch.tensor([7], device=device)
        dist.broadcast(seed, 0, group=group)
        assert seed.item() == 7
        dist.barrier(group=group)
    dist.monitored_barrier(group)
    counts = torch.empty(size, dtype=torch.int64, device="cuda")
    dist.all_to_all_single(counts, torch.arange(size, device="cuda"))
    assert counts.tolist() == [rank] * size
    store = dist.distributed_c10d._get_default_store()
    store.set(f"ready/{rank}", "yes")
    assert {store.get(f"ready/{other}") for other in range(size)} == {b"yes"}


torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
kinds = {}
for kind in sys.argv[1:]:
    globals()[kind]()
    kinds[kind] = [torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()]
    # The model must be gone before the next one. Autograd's thread may still hold it, and one
    # collection can leave more to collect.
    time.sleep(0.2)
    while gc.collect():
        pass
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
counters.say(rank=dist.get_rank(), size=dist.get_world_size(), kinds=kinds)
dist.destroy_process_group()
