"""Three steps of Llama 3 405B's shape with FSDP2. It prints what this rank holds."""

import json
import os

import torch
import torch.distributed as dist
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import AutoModelForCausalLM, LlamaConfig

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
config = LlamaConfig(
    hidden_size=16384,
    intermediate_size=53248,
    num_hidden_layers=126,
    num_attention_heads=128,
    num_key_value_heads=8,
    vocab_size=128256,
    use_cache=False,
)
with torch.device("meta"):
    model = AutoModelForCausalLM.from_config(config)
model.gradient_checkpointing_enable()
for part in [*model.model.layers, model]:
    fully_shard(part, mp_policy=MixedPrecisionPolicy(param_dtype=torch.bfloat16))
model.to_empty(device="cuda").train()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(3):
    tokens = torch.randint(config.vocab_size, (1, 2048), device="cuda")
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
own = sum(parameter.to_local().numel() for parameter in model.parameters())
print(json.dumps([own, torch.cuda.max_memory_allocated()]))
dist.destroy_process_group()
