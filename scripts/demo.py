"""The three main jobs, on the sample or on the source that is given."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mnist_store

source = sys.argv[1] if sys.argv[1:] else "catalog:sample"
print("1. The data", flush=True)
if subprocess.run([sys.executable, "-m", "mnist_store", "show", source, "0:2"]).returncode:
    sys.exit(1)
store = mnist_store.open(source)
split, dataset = next(iter(store.items()))
print(store)

print("\n2. A shuffled epoch")
start = time.perf_counter()
sizes = [len(images) for images, _ in dataset.normalize().batches(256, shuffle=True)]
milliseconds = (time.perf_counter() - start) * 1000
print(f"{sum(sizes):,} images in {len(sizes):,} float32 batches, {milliseconds:,.1f} ms")

print("\n3. To Zarr and back")
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "demo.zarr")
    archive = mnist_store.convert(store, path, progress=True)
    nbytes = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    image, label = archive[split][-1]
    print(f"{nbytes:,} bytes. The last {split} image has shape {image.shape} and label {label}.")
    if not mnist_store.verify(path, against=store).ok:
        sys.exit("The archive differs from the source.")
    print("Every value equals the source's.")


join = subprocess.list2cmdline if os.name == "nt" else shlex.join
print("\n4. To look through it in your browser, run:")
print(join([sys.executable, "-m", "mnist_store", "browse", source]))
