"""Holds the `intents` example to `transformers`, and times its training step beside PyTorch's.

    python intents.py target/release/intents banking77/train.csv

It runs the example, which records its adapters and each step's sentences. PyTorch then takes the
same steps: the same packing of sentences into rows, loss, clipping, Adam and rates. The run fails
if the embeddings or the losses differ. PyTorch's usual padded batches are timed too.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from transformers import AutoTokenizer, BertModel, logging

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
# In the order of the example's adapters.
LINEARS = [
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "intermediate.dense",
    "output.dense",
]
# These four are the example's.
TEMPERATURE, USUAL_WIDTH, CLIP, EPSILON = 0.25, 64, 10.0, 1e-8
EMBEDDING_TOLERANCE = 1e-4
# Adam divides by a gradient's size, so rounding in the small ones builds up over the steps.
LOSS_TOLERANCE = 1e-3
# A padded step is slow, so fewer are timed.
PADDED_STEPS = 10

Ids = list[list[int]]
Embed = Callable[[nn.Module, Ids], Tensor]


class Adapted(nn.Module):
    """A frozen linear layer, and a change of low rank."""

    def __init__(self, base: nn.Linear, down: list[float], up: list[float]) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.tensor(down).view(base.in_features, -1))
        self.up = nn.Parameter(torch.tensor(up).view(-1, base.out_features))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        return self.base(rows).addmm_(rows @ self.down, self.up).unflatten(0, x.shape[:2])


def download() -> Path:
    paths = [hf_hub_download(MODEL, name) for name in FILES]
    return Path(paths[0]).parent


def load(folder: Path) -> nn.Module:
    """In evaluation mode, since the example has no dropout."""
    return BertModel.from_pretrained(folder, add_pooling_layer=False).eval().requires_grad_(False)


def layout(sentences: Ids) -> tuple[tuple[int, int], list[int]]:
    """The rows and their width, and where each sentence starts: first fit, from the longest down."""
    lengths = [len(ids) for ids in sentences]
    width = 1 << (max(*lengths, min(sum(lengths), USUAL_WIDTH)) - 1).bit_length()
    filled, starts = [0] * len(lengths), [0] * len(lengths)
    for n in sorted(range(len(lengths)), key=lambda n: -lengths[n]):
        row = next(row for row, used in enumerate(filled) if used + lengths[n] <= width)
        starts[n] = row * width + filled[row]
        filled[row] += lengths[n]
    return (sum(used > 0 for used in filled), width), starts


def packed(model: nn.Module, sentences: Ids) -> Tensor:
    shape, starts = layout(sentences)
    places = [[0, 0, -1]] * (shape[0] * shape[1])
    for n, (sentence, start) in enumerate(zip(sentences, starts, strict=True)):
        places[start : start + len(sentence)] = [[i, at, n] for at, i in enumerate(sentence)]
    ids, positions, owners = torch.tensor(places).T.reshape(3, *shape)
    together = owners[:, None, :, None] == owners[:, None, None, :]
    hidden = model(ids, together, torch.zeros_like(ids), positions).last_hidden_state
    members = torch.arange(len(sentences))[:, None] == owners.flatten()
    return nn.functional.normalize(members.float() @ hidden.flatten(0, 1))


def padded(model: nn.Module, sentences: Ids) -> Tensor:
    ids, mask = (
        nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
        for rows in (sentences, [[1] * len(sentence) for sentence in sentences])
    )
    return nn.functional.normalize((model(ids, mask).last_hidden_state * mask[..., None]).sum(1))


def train(
    folder: Path, adapters: list[list[float]], steps: list[dict[str, Any]], embed: Embed
) -> tuple[list[float], list[float]]:
    """Each step's loss and time."""
    model, factors = load(folder), iter(adapters)
    for layer in model.encoder.layer:
        for name in LINEARS:
            adapted = Adapted(layer.get_submodule(name), next(factors), next(factors))
            layer.set_submodule(name, adapted)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    adam = torch.optim.Adam(parameters, eps=EPSILON, fused=True)
    losses, seconds = [], []
    for step in steps:
        began = time.perf_counter()
        (task,) = step["tasks"]
        shown, asked = (torch.tensor([y for _, y in task[part]]) for part in ("support", "query"))
        support, query = embed(model, step["ids"]).split([len(shown), len(asked)])
        members = nn.functional.one_hot(shown).T.float()
        prototypes = members @ support / members.sum(1, keepdim=True)
        distances = (query[:, None] - prototypes).square().sum(2)
        loss = nn.functional.cross_entropy(-distances / TEMPERATURE, asked)
        loss.backward()
        grads = [parameter.grad for parameter in parameters]
        scales = (CLIP / torch.stack(torch._foreach_norm(grads))).clamp(max=1.0)
        torch._foreach_mul_(grads, scales.unbind())
        adam.param_groups[0]["lr"] = step["learning_rate"]
        adam.step()
        adam.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - began)
    return losses, seconds


def compare(title: str, ours: list[float], theirs: list[float], steps: list[int]) -> None:
    a, b = (1e3 * sum(seconds[n] for n in steps) / len(steps) for seconds in (ours, theirs))
    print(f"{title}, mean of {len(steps)}: reburn {a:.0f} ms, PyTorch {b:.0f} ms, {b / a:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", help="a release build of the example")
    parser.add_argument("data", help="a CSV file of sentences and intents")
    parser.add_argument("--model", type=Path, help=f"a model's folder (default: download {MODEL})")
    parser.add_argument("--steps", type=int, default=40, choices=range(20, 250), metavar="20..249")
    args = parser.parse_args()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    folder = args.model or download()

    with tempfile.TemporaryDirectory() as out:
        flags = ["--data", args.data, "--model", folder, "--out", out, "--test-tasks", "1"]
        command = [args.program, *flags, "--steps", str(args.steps + 1), "--record", "--json"]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    record = json.loads(output.splitlines()[-1])["record"]
    steps, tokenizer = record["steps"], AutoTokenizer.from_pretrained(folder)
    for step in steps:
        (task,) = step["tasks"]
        step["ids"] = tokenizer([text for text, _ in task["support"] + task["query"]])["input_ids"]

    losses, seconds = train(folder, record["adapters"], steps, packed)
    _, padded_seconds = train(folder, record["adapters"], steps[: PADDED_STEPS + 1], padded)
    expected = padded(load(folder), tokenizer(record["sentences"])["input_ids"])
    embedding_gap = (expected - torch.tensor(record["embeddings"])).abs().max().item()
    loss_gap = (torch.tensor(losses) - torch.tensor([s["loss"] for s in steps])).abs().max().item()
    print(f"Largest difference in {len(expected)} embeddings: {embedding_gap:.1e}")
    print(f"Largest difference in {len(steps)} losses: {loss_gap:.1e}")

    # reburn compiles a program at the first step of each shape.
    ours, shapes = [step["seconds"] for step in steps], [layout(step["ids"])[0] for step in steps]
    warm = [n for n, shape in enumerate(shapes) if shape in shapes[:n]]
    compare("Steps of a shape seen before", ours, seconds, warm)
    compare("All steps, with compiling", ours, seconds, list(range(len(steps))))
    compare("Against padded batches", ours, padded_seconds, list(range(1, PADDED_STEPS + 1)))
    if not (embedding_gap <= EMBEDDING_TOLERANCE and loss_gap <= LOSS_TOLERANCE):
        sys.exit(f"The limits are {EMBEDDING_TOLERANCE} and {LOSS_TOLERANCE}: the two disagree.")


if __name__ == "__main__":
    main()
