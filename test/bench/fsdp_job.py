"""Three steps of a small Llama under FSDP. With an argument, rank 1 also keeps some logits."""

import os
import sys

import torch
import torch.distributed as dist
import transformers
from torch.distributed.fsdp import fully_shard

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
config = transformers.LlamaConfig(
    hidden_size=1024, intermediate_size=2816, num_hidden_layers=6, num_attention_heads=16
)
with torch.device("meta"):
    model = transformers.AutoModelForCausalLM.from_config(config)
for part in [*model.model.layers, model]:
    fully_shard(part)
model.to_empty(device="cuda").train()
optimizer = torch.optim.AdamW(model.parameters())
kept = None
for _ in range(3):
    batch = torch.randint(config.vocab_size, (1, 4096), device="cuda")
    output = model(batch, labels=batch, use_cache=False)
    if sys.argv[1:] and dist.get_rank() == 1:
        kept = output.logits.detach().double()
    output.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
