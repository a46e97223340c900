"""The steps of `mnist_store.augment`. Each is one class, with torchvision's arguments as fields."""
