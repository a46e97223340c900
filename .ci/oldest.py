"""Print the oldest versions that pyproject.toml admits, as pip constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in (
    *project["dependencies"],
    *extras["browse"],
    *extras["dask"],
    *extras["formats"],
    *extras["remote"],
    *extras["torch"],
):
    print(re.sub(r"(\[.*\])?>=", "==", requirement))
