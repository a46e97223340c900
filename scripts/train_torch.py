"""A small convolutional network. Stop it at any time; run it again and it goes on."""

import argparse
from pathlib import Path

import torch
from torch import nn

import mnist_store
from mnist_store import augment
from mnist_store.torch import TorchLoader

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", nargs="?", help="28x28 grey images in 10 classes; else the sample")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
parser.add_argument("--checkpoint-every", type=int, default=200, metavar="STEPS")
parser.add_argument("--stop-after", type=int, metavar="STEPS", help="to try out resuming")
arguments = parser.parse_args()

store = mnist_store.open(arguments.source) if arguments.source else mnist_store.fetch("sample")
train, test = (store[name].normalize(0.1307, 0.3081).channels_first() for name in ("train", "test"))
recipe = augment.RandomAffine(10, translate=(0.05, 0.05), interpolation="bilinear")
loader = TorchLoader(train.batches(64, shuffle=True, seed=0, augment=recipe))

torch.manual_seed(0)
model = nn.Sequential(
    *(nn.Conv2d(1, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
    *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
    *(nn.Flatten(), nn.Linear(512, 10)),
)
optimizer = torch.optim.Adam(model.parameters(), 0.002)
parts = {"model": model, "optimizer": optimizer, "loader": loader}


def save() -> None:
    unfinished = arguments.checkpoint.with_suffix(".partial")
    torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
    unfinished.replace(arguments.checkpoint)


if arguments.checkpoint.exists():
    for name, state in torch.load(arguments.checkpoint).items():
        parts[name].load_state_dict(state)
    print("resuming in epoch {epoch}, at row {position}".format(**loader.state_dict()))

steps = 0
for epoch in range(loader.state_dict()["epoch"], arguments.epochs):
    for images, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        steps += 1
        if steps % arguments.checkpoint_every == 0:
            save()
        if steps == arguments.stop_after:
            raise SystemExit
    save()
    with torch.no_grad():
        correct = sum((model(x).argmax(1) == y).sum() for x, y in TorchLoader(test.batches(1000)))
    print(f"epoch {epoch}: test accuracy {correct / len(test):.2%}")
