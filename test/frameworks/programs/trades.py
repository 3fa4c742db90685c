"""trades.py gpt2|resnet|llama [KIND...]: trains a model, and follows the advice of those kinds.

It prints PyTorch's own peaks. The Llama is under a Hugging Face Trainer.
"""

import functools
import sys
import tempfile

import counters
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

name, *followed = sys.argv[1:]
dtype = torch.bfloat16 if "lower_precision" in followed else torch.float32
parts = 2 if "smaller_batch" in followed else 1
fused = "optimizer_temporaries" in followed


def chunked_loss(head, states, labels):
    def chunk_loss(part, wanted):
        return nn.functional.cross_entropy(head(part).float(), wanted, reduction="sum")

    chunks = zip(states.flatten(0, 1).chunk(8), labels.flatten().chunk(8))
    return sum(checkpoint(chunk_loss, *one, use_reentrant=False) for one in chunks) / labels.numel()


def train(model, make_batch, loss_of):
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused or None)
    for _ in range(3):
        for part in range(parts):
            loss, outputs = loss_of(*make_batch())
            if "kept_after_last_use" in followed:
                del outputs
            if part == 0:
                optimizer.zero_grad()
            loss.backward()
        optimizer.step()
        if "gradients_kept" in followed:
            optimizer.zero_grad()


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(use_cache=False)).to(dtype).train()
    if "checkpoint_layers" in followed:
        model.gradient_checkpointing_enable({"use_reentrant": False})

    def loss_of(tokens):
        if "chunked_loss" in followed:
            return chunked_loss(model.lm_head, model.transformer(tokens)[0], tokens), None
        outputs = model(tokens, labels=tokens)
        return outputs.loss, outputs

    train(model, lambda: [torch.randint(50257, (8 // parts, 512), device="cuda")], loss_of)


def resnet():
    import torchvision

    with torch.device("cuda"):
        model = torchvision.models.resnet50().to(dtype)
    for block in model.modules():
        if "checkpoint_layers" in followed and type(block).__name__ == "Bottleneck":
            block.forward = functools.partial(checkpoint, block.forward, use_reentrant=False)

    def make_batch():
        images = torch.randn(32 // parts, 3, 224, 224, device="cuda", dtype=dtype)
        return images, torch.randint(1000, (32 // parts,), device="cuda")

    def loss_of(images, labels):
        scores = model(images)
        return nn.functional.cross_entropy(scores, labels), scores

    train(model, make_batch, loss_of)


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

    class Chunking(Trainer):
        def compute_loss(self, model, inputs, **_):
            states = model.model(inputs["input_ids"])[0]
            return chunked_loss(model.lm_head, states, inputs["labels"])

    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "vocab_size": 32000}
    heads = {"num_attention_heads": 16, "num_key_value_heads": 4}
    with torch.device("cuda"):
        model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=6, **sizes, **heads)).to(dtype)
    texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(32000, (24, 1024))]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            folder,
            max_steps=3,
            per_device_train_batch_size=8 // parts,
            gradient_accumulation_steps=parts,
            gradient_checkpointing="checkpoint_layers" in followed,
            save_strategy="no",
            report_to=[],
        )
        kind = Chunking if "chunked_loss" in followed else Trainer
        kind(model, arguments, train_dataset=texts).train()


globals()[name]()
counters.say()
