"""An ordinary PyTorch program that knows nothing of gpumem. It trains a small language model, and
on a card of 16 GB it runs out of memory after a few steps: docs/html.md finds out why.
"""

from __future__ import annotations

import torch
from torch import nn

WORDS, WIDTH, BATCH, LENGTH = 32_768, 1024, 12, 512


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, batch_first=True) for _ in range(8)
        )
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        state = self.embed(tokens)
        for block in self.blocks:
            state = block(state)
        return self.head(state)


def confidence(logits: torch.Tensor) -> torch.Tensor:
    """How sure the model is of each sequence's last word."""
    return logits.detach().softmax(-1)[:, -1]


def train(model: Model, steps: int) -> list[torch.Tensor]:
    optimizer = torch.optim.AdamW(model.parameters())
    history = []
    for _ in range(steps):
        tokens = torch.randint(WORDS, (BATCH, LENGTH), device="cuda")
        logits = model(tokens)
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.append(confidence(logits))
    return history


with torch.device("cuda"):
    model = Model()
train(model, 20)
