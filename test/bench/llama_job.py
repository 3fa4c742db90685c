"""llama_job.py train|generate [history]: a Llama of a billion parameters. It downloads nothing.

For each line that it reads it takes a few of a Trainer's steps, or generates an answer. It prints
the CPU time of one step or one token, in ms.
"""

import sys
import tempfile
import time

import torch
import transformers

STEPS, TOKENS, BATCH, LENGTH = 2, 32, 4, 512
config = transformers.LlamaConfig(
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    vocab_size=128256,
    tie_word_embeddings=True,
)


def say_time(start, count):
    print(1000 * (time.process_time() - start) / count, flush=True)


class TakeTurns(transformers.TrainerCallback):
    """A turn's first step is not timed, since another process has had the caches."""

    def on_step_end(self, args, state, control, **_):
        done = (state.global_step - 1) % (STEPS + 1)
        if done == 1:
            self.start = time.process_time()
        elif done == 0:
            if state.global_step > 1:
                say_time(self.start, STEPS)
            control.should_training_stop = not sys.stdin.readline()


def train(model):
    texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(1000, (4096, LENGTH))]
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH,
            bf16=True,
            save_strategy="no",
            disable_tqdm=True,
            report_to=[],
        )
        transformers.Trainer(model, arguments, train_dataset=texts, callbacks=[TakeTurns]).train()


def generate(model):
    """The prompt's prefill counts as the first token."""
    model = model.bfloat16().eval()
    prompt = torch.randint(3, 1000, (BATCH, LENGTH)).cuda()
    lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    for _ in sys.stdin:
        start = time.process_time()
        model.generate(prompt, do_sample=False, pad_token_id=0, **lengths)
        say_time(start, TOKENS)


with torch.device("cuda"):
    llama = transformers.LlamaForCausalLM(config)
if sys.argv[2:] == ["history"]:
    torch.cuda.memory._record_memory_history(stacks="python")
{"train": train, "generate": generate}[sys.argv[1]](llama)
