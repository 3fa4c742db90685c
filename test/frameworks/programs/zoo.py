"""zoo.py JOB: other people's models at their usual sizes. Prints what PyTorch counted."""

import sys
import tempfile

import counters
import torch
from torch import nn


def train(model, loss_of, autocast=False):
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            loss = loss_of(model)
        loss.backward()
        optimizer.step()


def vision(name, way="float32"):
    from torchvision.models import get_model

    layout = torch.channels_last if way == "autocast" else torch.contiguous_format
    model = get_model(name).to("cuda", memory_format=layout)
    images = torch.randn(1 if way == "inference" else 64, 3, 224, 224, device="cuda")
    images = images.contiguous(memory_format=layout)
    if way == "inference":
        with torch.no_grad():
            model.eval()(images)
        return
    torch.backends.cudnn.benchmark = way == "benchmark"
    labels = torch.zeros(64, dtype=torch.long, device="cuda")
    train(model, lambda m: nn.functional.cross_entropy(m(images), labels), way == "autocast")


def recurrent(kind):
    model = getattr(nn, kind)(512, 1024, num_layers=2).cuda()
    train(model, lambda m: m(torch.randn(128, 64, 512, device="cuda"))[0].sum())


def llama(way):
    from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainingArguments

    shape = {"hidden_size": 2048, "intermediate_size": 5632, "num_key_value_heads": 4}
    with torch.device("cuda"):
        config = LlamaConfig(num_hidden_layers=6, **shape)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    tokens = torch.randint(3, 32000, (4, 1024))
    if way == "generate":
        model.generate(tokens.cuda(), min_new_tokens=32, max_new_tokens=32, do_sample=False)
    elif way == "compiled":
        tokens = tokens.cuda()
        for layer in model.model.layers:
            layer.compile()
        train(model, lambda m: m(tokens, labels=tokens, use_cache=False).loss)
    else:
        with tempfile.TemporaryDirectory() as folder:
            settings = {"per_device_train_batch_size": 4, "max_steps": 3, "save_strategy": "no"}
            rows = [{"input_ids": row, "labels": row} for row in tokens]
            arguments = TrainingArguments(folder, disable_tqdm=True, **settings)
            Trainer(model, arguments, train_dataset=rows).train()


job, *details = sys.argv[1].split("-")
globals()[job](*details)
counters.say()
