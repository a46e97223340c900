"""Softmax regression in NumPy alone."""

import argparse

import numpy as np

import mnist_store

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", nargs="?", help="a dataset with train and test; else the sample")
parser.add_argument("--epochs", type=int, default=10)
arguments = parser.parse_args()

store = mnist_store.open(arguments.source) if arguments.source else mnist_store.fetch("sample")
train = store["train"].normalize().flatten().one_hot()
test = store["test"].normalize().flatten()
weights = np.zeros((train.images.shape[1], train.labels.shape[1]), np.float32)
bias = np.zeros(train.labels.shape[1], np.float32)

loader = train.batches(64, shuffle=True, seed=0)
for epoch in range(arguments.epochs):
    for images, targets in loader:
        scores = images @ weights + bias
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        error = (odds / odds.sum(axis=1, keepdims=True) - targets) / len(images)
        weights -= 0.1 * images.T @ error
        bias -= 0.1 * error.sum(axis=0)
    correct = sum(((x @ weights + bias).argmax(axis=1) == y).sum() for x, y in test.batches(1000))
    print(f"epoch {epoch}: test accuracy {correct / len(test):.2%}")
