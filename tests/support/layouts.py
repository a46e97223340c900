"""Real digits, saved as pictures and tables."""

import pandas as pd
from PIL import Image

from tests.support.files import sample

X, Y = (array[:60] for array in sample())


def pictures(folder, paths):
    for path, image in zip(paths, X, strict=False):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / path)


def table(path, /, header=True, **columns):
    pd.DataFrame(columns).to_csv(path, index=False, header=header, sep="," if header else "\t")
