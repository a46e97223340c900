"""What `mnist_store.torch` offers. Nothing here imports torchvision."""
