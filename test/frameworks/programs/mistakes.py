"""Memory mistakes, each with its cure: mistakes.py CASE [cured]. It prints PyTorch's own peaks.

A comment `at: CASE` marks the line that the advice has to name. A docstring says where that
kind of mistake has been reported or warned of.
"""

import copy
import gc
import io
import sys
import weakref

import counters
import torch
from torch import nn

cured = sys.argv[2:] == ["cured"]
MiB = 1 << 20


def network(width=2048, depth=8, classes=1000):
    with torch.device("cuda"):
        blocks = [nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(depth)]
        return nn.Sequential(*blocks, nn.Linear(width, classes))


def batch(rows, width=2048):
    return torch.randn(rows, width, device="cuda")


def train(model, optimizer, rows, steps=3):
    for _ in range(steps):
        model(batch(rows)).square().mean().backward()
        optimizer.step()  # at: optimizer_temporaries, rmsprop_temporaries
        optimizer.zero_grad()


def clean():
    model = network()
    train(model, torch.optim.AdamW(model.parameters(), fused=True), 4096)


def optimizer_temporaries():
    """pytorch/pytorch#97712."""
    model = network(depth=24)
    train(model, torch.optim.Adam(model.parameters(), fused=cured or None), 8)


def rmsprop_temporaries():
    """The note on `foreach` in the manual of torch.optim."""
    model = network(depth=24)
    train(model, torch.optim.RMSprop(model.parameters(), foreach=not cured), 8)


def validation():
    """hszhao/semseg#60."""
    model = network()
    train(model, torch.optim.SGD(model.parameters(), 0.1), 512)
    model.eval()
    for _ in range(3):
        with torch.set_grad_enabled(not cured):
            model(batch(16384)).sum().item()  # at: validation


def teacher():
    """PyTorch's FAQ: do not hold on to tensors and variables that you do not need."""
    model = network(classes=32000)
    with torch.no_grad():
        for _ in range(5):
            scores = model(batch(8192))  # at: teacher
            scores.argmax(1)
            if cured:
                del scores


def retry():
    """pytorch/pytorch#18853."""
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(4096 * MiB / total)
    model = network()
    try:
        model(batch(40000)).mean().backward()
    except torch.OutOfMemoryError:
        if not cured:
            model(batch(10000)).mean().backward()  # at: retry
    if cured:
        model(batch(10000)).mean().backward()


def stranded():
    """vllm-project/vllm#41268."""
    if cured:
        torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    scratch = [torch.empty(530 * MiB, dtype=torch.uint8, device="cuda") for _ in range(8)]
    del scratch
    weights = [torch.empty(270 * MiB, dtype=torch.uint8, device="cuda") for _ in range(8)]
    for _ in range(8):
        weights.append(torch.empty(300 * MiB, dtype=torch.uint8, device="cuda"))  # at: stranded


def stored_losses():
    """huggingface/transformers#26275."""
    model = network().eval()
    losses = []
    for _ in range(4):
        with torch.set_grad_enabled(not cured):
            losses.append(model(batch(4096)).mean())  # at: stored_losses
    sum(losses)


def running_total():
    """PyTorch's FAQ: do not accumulate history across your training loop."""
    model = network().eval()
    total = 0
    for _ in range(4):
        with torch.set_grad_enabled(not cured):
            total += model(batch(4096)).mean()  # at: running_total


def distillation():
    """The teacher is detached, but still builds its graph."""
    student, expert = network(depth=2), network(depth=12)
    optimizer = torch.optim.SGD(student.parameters(), 0.1)
    for _ in range(3):
        inputs = batch(8192)
        with torch.set_grad_enabled(not cured):
            wanted = expert(inputs).detach()  # at: distillation
        nn.functional.mse_loss(student(inputs), wanted).backward()
        optimizer.step()
        optimizer.zero_grad()
        del inputs, wanted


def phases():
    """One line serves both phases."""
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for is_training, rows in [(True, 1024), (False, 16384)] * 2:
        with torch.set_grad_enabled(is_training or not cured):
            loss = model(batch(rows)).mean()  # at: phases
        if is_training:
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        del loss


def retained_graph():
    """hosseinshn/GradNorm#9."""
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        loss = model(batch(8192)).mean()
        loss.backward(retain_graph=not cured)  # at: retained_graph
        optimizer.step()
        optimizer.zero_grad()


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        if cured:
            context.save_for_backward(values)
        else:
            context.values = values.detach()
        return values * values

    @staticmethod
    def backward(context, gradient):
        return 2 * gradient * (context.saved_tensors[0] if cured else context.values)


def function_context():
    """The warning in the manual of `save_for_backward`."""
    model = network(depth=1, classes=8192)
    losses = []
    for _ in range(6):
        losses.append(Square.apply(model(batch(8192))).mean())  # at: function_context
        losses[-1].backward()


class Step:
    def __init__(self, model):
        self.features = model(batch(8192))  # at: reference_cycle
        self.owner = weakref.ref(self) if cured else self


def reference_cycle():
    """PyTorch's blog: Understanding GPU Memory 2, finding and removing reference cycles."""
    model = network(depth=1, classes=8192)
    gc.collect()
    with torch.no_grad():
        for _ in range(5):
            step = Step(model)
            step.features.sum()
            del step


def stored_error():
    """PyTorch's FAQ: my out-of-memory exception handler cannot allocate memory."""
    model = network()

    def attempt():
        scores = model(batch(8192))  # at: stored_error
        raise ValueError(scores.shape)

    errors = []
    try:
        attempt()
    except ValueError as error:
        errors.append(str(error) if cured else error)
    train(model, torch.optim.SGD(model.parameters(), 0.1), 8192)


def loaded_checkpoint():
    """pytorch/pytorch#7415, and the note on `map_location` in the manual of torch.load."""
    model = network(depth=24)
    file = io.BytesIO()
    torch.save({name: torch.empty(one.shape) for name, one in model.state_dict().items()}, file)
    file.seek(0)
    state = torch.load(file, map_location="cpu" if cured else "cuda")  # at: loaded_checkpoint
    model.load_state_dict(state)
    train(model, torch.optim.SGD(model.parameters(), 0.1), 512)


def best_weights():
    """A deep copy of the best state is kept, for early stopping."""
    model = network(depth=24)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        train(model, optimizer, 512)
        if cured:
            best = {name: one.cpu() for name, one in model.state_dict().items()}
        else:
            best = copy.deepcopy(model.state_dict())  # at: best_weights
    model.load_state_dict(best)


def late_zeroing():
    model = network(depth=24)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        loss = model(batch(4096)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()  # at: late_zeroing
        if cured:
            optimizer.zero_grad()


def zeroed_gradients():
    """The gradients are filled with zeros, not freed."""
    model = network(depth=24)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        model(batch(4096)).mean().backward()
        optimizer.step()  # at: zeroed_gradients
        optimizer.zero_grad(set_to_none=cured)


def kept_slices():
    """ViCCo-Group/thingsvision#150, which kept each batch's first token."""
    model = network(depth=1, classes=8192)
    firsts = []
    with torch.no_grad():
        for _ in range(6):
            first = model(batch(4096))[0]  # at: kept_slices
            firsts.append(first.clone() if cured else first)
            del first
    torch.stack(firsts)


def gathered_predictions():
    """Why the Trainer of transformers has `eval_accumulation_steps`."""
    model = network(depth=1, classes=1024)
    predictions = []
    with torch.no_grad():
        for _ in range(12):
            scores = model(batch(2048))  # at: gathered_predictions
            predictions.append(scores.cpu() if cured else scores)
            del scores
    torch.cat(predictions)


class Remembering(nn.Linear):
    def forward(self, values):
        weights = super().forward(values).softmax(-1)  # at: remembered_attribute
        self.weights = None if cured else weights
        return weights[:, :2048].clone()


def remembered_attribute():
    """Each layer keeps its attention weights, for a plot."""
    model = nn.Sequential(*(Remembering(2048, 16384, device="cuda") for _ in range(4)))
    with torch.no_grad():
        for _ in range(3):
            model(batch(4096))


def finished_encoder():
    """A text encoder is done with before the denoising begins."""
    encoder = network(depth=32, classes=2048)
    with torch.no_grad():
        prompt = encoder(batch(64))  # at: finished_encoder
        if cured:
            del encoder
        denoiser = network()
        denoiser(prompt.repeat(256, 1))


def held_logits():
    model = network(depth=2, classes=32000)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        logits = model(batch(4096))  # at: held_logits
        loss = nn.functional.cross_entropy(logits, torch.zeros(4096, dtype=int, device="cuda"))
        if cured:
            del logits
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()


try:
    globals()[sys.argv[1]]()
finally:
    counters.say()
