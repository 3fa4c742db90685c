"""nets.py NET BATCH: an ordinary loop, with nothing of gpumem's in it.

It prints the bytes of each layer's tensors, as PyTorch has them.
"""

import sys

import counters
import torch
from torch import nn

name, batch = sys.argv[1], int(sys.argv[2])


class Transformer(nn.Module):
    def __init__(self, width=256):
        super().__init__()
        self.embed = nn.Embedding(5000, width)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = nn.Linear(width, 5000, bias=False)
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        return self.head(self.encoder(self.embed(tokens))).mean(1)


class Attention(nn.Linear):
    """Its batch is the length of the sequence."""

    def forward(self, x):
        x = super().forward(x)
        return (x @ x.T).softmax(-1) @ x


def stage(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.MaxPool2d(2),
    )


torch.set_default_device("cuda")
if name == "mlp":
    hidden = [nn.Linear(1000, 3000), nn.ReLU(), nn.Linear(3000, 3000), nn.ReLU()]
    model, inputs = nn.Sequential(*hidden, nn.Linear(3000, 10)), torch.empty(batch, 1000)
elif name == "convolutional":
    model = nn.Sequential(stage(3, 32), stage(32, 64), nn.Flatten(), nn.Linear(64 * 16 * 16, 10))
    inputs = torch.empty(batch, 3, 64, 64)
elif name == "transformer":
    model, inputs = Transformer(), torch.empty(batch, 64, dtype=torch.long)
else:
    model, inputs = Attention(64, 64), torch.empty(batch, 64)
targets = torch.empty(batch, dtype=torch.long)
torch.set_default_device("cpu")

optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs), targets).backward()
    optimizer.step()


def rounded(tensors):
    return sum(-(-t.nbytes // 512) * 512 for t in tensors if t is not None and t.is_cuda)


layers = {}
for path, tensor in model.named_parameters():
    own = layers.setdefault(path.rpartition(".")[0] or type(model).__name__, [0, 0, 0])
    for index, tensors in enumerate([[tensor], [tensor.grad], optimizer.state[tensor].values()]):
        own[index] += rounded(tensors)
counters.say(layers=layers)
