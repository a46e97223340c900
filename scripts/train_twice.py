"""Train a small network twice from one seed: on torchvision, and with only the imports changed."""

import argparse
import tempfile
import time

import torch
import torchvision
from torch import nn

import mnist_store
import mnist_store.torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", nargs="?", help="28x28 grey images in 10 classes; else the sample")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
if arguments.epochs < 1:
    parser.error("--epochs must be at least 1")

torch.set_num_threads(1)  # so small a network gains little from more, and on a busy CPU loses much


def train(name, root, DataLoader, datasets, transforms):
    torch.manual_seed(arguments.seed)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.SGD(model.parameters(), 0.02, momentum=0.9)

    start = time.perf_counter()
    steps = [
        transforms.RandomCrop(28, padding=2),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize((0.1307,), (0.3081,)),
    ]
    dataset = datasets.MNIST(root, transform=transforms.Compose(steps))
    loader = DataLoader(dataset, batch_size=128, shuffle=True)
    for _ in range(arguments.epochs):
        total = 0.0
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            total += loss.item()
    seconds, mean_loss = time.perf_counter() - start, total / len(loader)
    print(f"{name}: {seconds:6.2f} s, last epoch's loss {mean_loss}")
    return seconds, mean_loss


with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
    # Both read these files. torchvision wants a test set too, though nothing here uses it.
    digits = mnist_store.open(arguments.source or "catalog:sample")["train"]
    splits = {"train": digits, "test": digits.select(slice(1))}
    mnist_store.convert(splits, f"{root}/MNIST/raw", to="idx")
    theirs = torch.utils.data.DataLoader, torchvision.datasets, torchvision.transforms
    ours = mnist_store.torch.DataLoader, mnist_store.torch.datasets, mnist_store.torch.transforms
    their_seconds, their_loss = train("torchvision", root, *theirs)
    our_seconds, our_loss = train("mnist-store", root, *ours)

if our_loss != their_loss:
    raise SystemExit("The losses differ.")
print(f"The same loss, {their_seconds / our_seconds:.1f} times as fast.")
