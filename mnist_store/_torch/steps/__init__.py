"""torchvision's steps as nodes of the kernel, with its draws and its arithmetic."""
