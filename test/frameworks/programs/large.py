"""A training step of Llama 2 7B's shape, then 32 GiB from a mapped checkpoint."""

import json
import resource

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, LlamaConfig

with torch.device("cuda"):
    model = AutoModelForCausalLM.from_config(LlamaConfig(), dtype=torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.randint(32000, (1, 2048)).cuda()
model(tokens, labels=tokens).loss.backward()
optimizer.step()

before = torch.cuda.memory_allocated()
loaded = [tensor.cuda() for _ in range(8) for tensor in load_file("shard.safetensors").values()]
seen = {
    "parameters": model.num_parameters(),
    "loaded": torch.cuda.memory_allocated() - before,
    "ram": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
}
print(json.dumps(seen))
