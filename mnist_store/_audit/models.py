"""Pretrained vision models, loaded by timm, or by transformers if they are in its format.

Only settings in JSON and weights in safetensors are ever fetched or read, so no code comes along.
"""

import hashlib
import inspect
import json
import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._base.extras import missing_extra, need
from mnist_store._rows.base import Array

RECOMMENDED = "timm/convnext_tiny.fb_in22k"
_CONFIG, _WEIGHTS, _PREPROCESSOR = "config.json", "model.safetensors", "preprocessor_config.json"
_JOB = "A pretrained model"
_USUAL_SIDE = 224


class ModelFiles(NamedTuple):
    name: str
    folder: Path

    @property
    def config(self) -> dict[str, Any]:
        return _settings(self.folder / _CONFIG)

    @property
    def is_timm(self) -> bool:
        return "architecture" in self.config

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name in (_CONFIG, _WEIGHTS, _PREPROCESSOR):
            if (self.folder / name).exists():
                with open(self.folder / name, "rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def locate(model: str | os.PathLike[str]) -> ModelFiles:
    """In a folder, or in Hugging Face's cache. Only what is in neither is downloaded."""
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"model must be a name such as {RECOMMENDED!r}, or a folder, not {model!r}."
        )
    if find_spec("timm") is None:
        raise missing_extra("timm", "models", _JOB)
    name, folder = os.fspath(model), Path(model).expanduser()
    if name and folder.is_dir():
        for file in (_CONFIG, _WEIGHTS):
            if not (folder / file).is_file():
                raise FileNotFoundError(
                    f"{folder} has no {file}. A model's folder holds {_CONFIG} and {_WEIGHTS}, as "
                    "on Hugging Face."
                )
        return _usable(ModelFiles(name, folder))
    if not isinstance(model, str) or name.count("/") != 1 or name.startswith(("/", ".", "~")):
        raise FileNotFoundError(
            f"the model {name!r} is neither a folder nor a name on Hugging Face, such as "
            f"{RECOMMENDED!r}."
        )
    files = _usable(ModelFiles(name, _fetch(name, _CONFIG).parent))
    for file in [_WEIGHTS] if files.is_timm else [_PREPROCESSOR, _WEIGHTS]:
        _fetch(name, file, revision=files.folder.name)  # the commit, so that the files match
    return files


def _usable(files: ModelFiles) -> ModelFiles:
    if not files.is_timm and find_spec("transformers") is None:
        raise ImportError(
            f"{files.name} is not in timm's format, so it needs transformers. Run pip install "
            f"transformers, or name one of timm's models, such as {RECOMMENDED!r}."
        )
    return files


def _fetch(name: str, file: str, revision: str | None = None) -> Path:
    hub = need("huggingface_hub", "models", _JOB)
    try:
        cached = hub.try_to_load_from_cache(name, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:  # the client's errors have no common base
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise OSError(
            f"cannot get {file} of the model {name!r} from Hugging Face ({cause}). Check the name "
            f"and the network. Or download the files of https://huggingface.co/{name} elsewhere, "
            f"put {_CONFIG}, {_WEIGHTS} and any {_PREPROCESSOR} into a folder, and name that "
            "folder as the model."
        ) from error


def _settings(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise FormatError(f"{path} is no model's settings ({error}). Fetch it again.") from error


class _Loaded(NamedTuple):
    module: Any
    forward: Callable[[Any], Any]
    size: tuple[int, int]
    mean: Any
    std: Any


class Network:
    """Turns RGB bytes into embeddings, on a GPU if there is one."""

    def __init__(self, files: ModelFiles, size: tuple[int, int], is_exact: bool) -> None:
        """Unless it `is_exact`, the size is at most the one that the model was trained at."""
        self._torch = torch = need("torch", "models", _JOB)
        self._device, self._dtype = _device_and_type(torch)
        self._name = files.name
        load = _by_timm if files.is_timm else _by_transformers
        try:
            with torch.random.fork_rng([]):  # building a model draws from the user's generator
                self._loaded = load(files, size, is_exact)
        except (ImportError, MemoryError):
            raise
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise FormatError(
                f"{files.name} cannot be loaded as a vision model ({cause}). If its files in "
                f"{files.folder} are damaged, fetch them again. Or try {RECOMMENDED!r}."
            ) from error
        self._loaded.module.eval().to(self._device, self._dtype)

    def __call__(self, pictures: Array) -> Array:
        torch, (_, forward, size, mean, std) = self._torch, self._loaded
        with torch.inference_mode():
            mean, std = (torch.tensor(v, device=self._device).view(-1, 1, 1) for v in (mean, std))
            batch = torch.from_numpy(pictures).to(self._device).permute(0, 3, 1, 2) / 255
            shrinks = batch.shape[2] > size[0] or batch.shape[3] > size[1]
            # Bicubic: models do several points worse on small pictures that are enlarged softly.
            batch = torch.nn.functional.interpolate(
                (batch - mean) / std, size, mode="bicubic", antialias=shrinks
            )
            try:
                vectors: Array = forward(batch.to(self._dtype)).flatten(1).float().cpu().numpy()
            except (AssertionError, RuntimeError, ValueError) as error:
                raise ValueError(
                    f"{self._name} cannot embed pictures of {size[0]}x{size[1]} ({error}). Pass "
                    "another size to embed(), or try another model."
                ) from error
        return vectors


def _device_and_type(torch: Any) -> tuple[str, Any]:
    """bfloat16 is used where the hardware has it. Elsewhere it is slower than float32."""
    if torch.cuda.is_available():
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "cuda", torch.bfloat16 if is_native else torch.float32
    if torch.backends.mps.is_available():
        return "mps", torch.float32
    is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return "cpu", torch.bfloat16 if is_native else torch.float32


def _fitted(size: tuple[int, int], trained: int, patch: int) -> tuple[int, int]:
    side = min(trained, -(-size[0] // patch) * patch)
    return side, side


def _by_timm(files: ModelFiles, size: tuple[int, int], is_exact: bool) -> _Loaded:
    timm = need("timm", "models", _JOB)
    settings = files.config.get("pretrained_cfg", files.config)
    source, options = f"local-dir:{files.folder}", dict[str, Any](num_classes=0)
    patch = 1
    if settings.get("fixed_input_size"):  # a transformer, whose positions are fitted on loading
        with need("torch", "models", _JOB).device("meta"):
            patches = getattr(timm.create_model(source), "patch_embed", None)
        patch = max(getattr(patches, "patch_size", [0]))
    trained = settings["input_size"][-1]
    if not is_exact:
        size = _fitted(size, min(trained, _USUAL_SIDE), patch) if patch else (trained, trained)
    if settings.get("fixed_input_size") and size != (trained, trained):
        options["img_size"] = size
    module = timm.create_model(source, pretrained=True, **options)
    return _Loaded(module, module, size, settings["mean"], settings["std"])


def _by_transformers(files: ModelFiles, size: tuple[int, int], is_exact: bool) -> _Loaded:
    transformers = need("transformers", "models", _JOB)
    settings = _settings(files.folder / _PREPROCESSOR)
    module, report = transformers.AutoModel.from_pretrained(
        files.folder,
        trust_remote_code=False,
        use_safetensors=True,
        local_files_only=True,
        output_loading_info=True,
    )
    module = getattr(module, "vision_model", module)
    if module.main_input_name != "pixel_values":
        raise ValueError("it takes no pictures")
    # A classifier's files lack the pooling layer, which would then be random.
    has_pooler = not any("pooler" in key for key in report["missing_keys"])
    takes_any_size = "interpolate_pos_encoding" in inspect.signature(module.forward).parameters
    options = {"interpolate_pos_encoding": True} if takes_any_size else {}

    def forward(batch: Any) -> Any:
        output = module(pixel_values=batch, **options)
        pooled = output.get("pooler_output") if has_pooler else None
        return output.last_hidden_state[:, 0] if pooled is None else pooled

    if not is_exact:
        size = _fitted(size, _USUAL_SIDE, getattr(module.config, "patch_size", 1))
    return _Loaded(module, forward, size, settings["image_mean"], settings["image_std"])
