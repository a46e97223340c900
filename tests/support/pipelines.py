"""Random torchvision pipelines, which can be built twice: on its `Compose` and on ours."""

import random
import warnings

import numpy as np
import torch
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import v2

# On some CPUs, v2 resizes bytes bilinearly by way of floats. Which ones depends on its version.
RESIZES_BY_FLOATS = not v2.functional._geometry._do_native_uint8_resize_on_cpu(Mode.BILINEAR)

calls = []
"""What the user's steps have been given, in this process."""


def users_step(image):
    """It draws from both generators, and writes into its input."""
    calls.append((type(image), np.asarray(image).shape))
    is_changed = torch.rand(1).item() < random.random()
    if isinstance(image, Image.Image):
        return ImageOps.mirror(image) if is_changed else image
    return image.flip(-1) if is_changed else image


def images_of(rng, count, height, width, channels):
    """Noise, smooth ramps and flat areas, since rounding falls differently on each."""
    noise = rng.integers(0, 256, (count, height, width, channels))
    ramp = np.linspace(0, 1, height * width).reshape(height, width, 1)
    ramps = 30 + ramp * rng.integers(0, 200, (count, 1, 1, channels))
    kinds = rng.integers(0, 3, (count, 1, 1, 1))
    pixels = np.choose(kinds, [noise, ramps, (noise > 200) * 255]).astype(np.uint8)
    return pixels[..., 0] if channels == 1 else pixels


class Recipe:
    """Draws steps that suit what the steps before them give."""

    def __init__(self, seed, size, channels, users_share=0.12):
        self.rng, self.size, self.channels = random.Random(seed), size, channels
        self.is_v2, self.form = self.rng.random() < 0.5, "picture"
        self.users_share, self.compose = users_share, None
        self.may_round = False
        """Whether a step is one of those that need not be equal to the bit."""

    def build(self, modules):
        """`modules` give the `Compose` of v1 and of v2."""
        self.compose = modules[self.is_v2].Compose
        steps = self.several(self.rng.randint(0, 3))
        with warnings.catch_warnings(action="ignore"):  # v2's ToTensor is deprecated
            steps += self.conversion()
        steps += self.several(self.rng.randint(0, 2))
        if self.form == "bytes" and self.rng.random() < 0.8:
            steps.append(self.to_floats())
            steps += self.several(self.rng.randint(0, 1))
        if self.form == "floats" and self.rng.random() < 0.7:
            count = self.rng.choice([1, self.channels])
            steps.append(self.T.Normalize([0.4, 0.5, 0.3][:count], [0.2, 0.3, 0.25][:count]))
            steps += [self.erasing()] * (self.rng.random() < 0.3)
        return self.compose(steps)

    @property
    def T(self):
        return v2 if self.is_v2 else v1

    def several(self, count, depth=0, keeps_form=False):
        return [self.step(depth, keeps_form) for _ in range(count)]

    def conversion(self):
        choices = ["ToTensor", "PILToTensor", *["ToImage"] * 2 * self.is_v2]
        name = self.rng.choice(choices)
        self.form = "floats" if name == "ToTensor" else "bytes"
        return [getattr(self.T, name)()]

    def to_floats(self):
        self.form = "floats"
        return (
            v2.ToDtype(torch.float32, scale=True)
            if self.is_v2
            else v1.ConvertImageDtype(torch.float32)
        )

    def step(self, depth, keeps_form):
        if self.rng.random() < self.users_share:
            return self.rng.choice([users_step, self.T.Lambda(users_step)])
        if depth < 2 and self.rng.random() < 0.2:
            return self.container(depth + 1, keeps_form)
        makers = [self.flip, self.warp, self.warp, self.colour, self.colour, self.tone]
        makers += [self.policy] * (self.form != "floats") + [self.erasing] * (
            self.form != "picture"
        )
        makers += [] if keeps_form else [self.crop, self.crop, self.resize, self.resize, self.grey]
        return self.rng.choice(makers)()

    def container(self, depth, keeps_form):
        name = self.rng.choice(["Compose", "RandomApply", "RandomChoice", "RandomOrder"])
        inner = self.several(self.rng.randint(1, 3), depth, keeps_form or name != "Compose")
        if name == "Compose":
            return self.rng.choice([self.compose, self.T.Compose])(inner)
        if name == "RandomChoice" and self.rng.random() < 0.5:
            return self.T.RandomChoice(inner, [self.rng.randint(1, 4) for _ in inner])
        return getattr(self.T, name)(inner, *[self.p()] * (name == "RandomApply"))

    def p(self):
        return self.rng.choice([0, 0.1, 0.5, 0.8, 0.8, 1])

    def fill(self, may_vary=True):
        if self.form == "floats":
            return self.rng.choice([0, 0.25])
        varied = [(9, 200, 77)[: self.channels]] * may_vary
        return self.rng.choice([0, 0, 128, *varied])

    def new_size(self):
        self.size = self.rng.randint(9, 40), self.rng.randint(9, 40)
        return self.size

    def flip(self):
        return self.rng.choice([self.T.RandomHorizontalFlip, self.T.RandomVerticalFlip])(self.p())

    def crop(self):
        (height, width), kind = self.size, self.rng.randrange(4)
        mode = self.rng.choice(["constant", "constant", "edge", "reflect", "symmetric"])
        padding = self.rng.choice([2, (1, 3), (0, 1, 2, 3)])
        options = {"fill": self.fill(self.form == "picture"), "padding_mode": mode}
        if kind == 0:
            return self.T.CenterCrop(self.new_size())
        if kind == 1:
            self.size = height + 2, width + 4
            return self.T.Pad((2, 1), **options)
        if kind == 2:
            self.size = height + self.rng.randint(0, 5), max(9, width - self.rng.randint(0, 2))
            return self.T.RandomCrop(self.size, self.rng.choice([None, 1]), True, **options)
        return self.T.RandomCrop(self.size, padding, **options)

    def resize(self):
        modes = [Mode.NEAREST, Mode.NEAREST_EXACT, Mode.BILINEAR, Mode.BILINEAR, Mode.BICUBIC]
        modes += [Mode.LANCZOS] * (self.form == "picture")
        options = {"interpolation": self.rng.choice(modes)}
        if self.form != "picture" and self.rng.random() < 0.2:
            options["antialias"] = False
        is_exact = self.form == "bytes" and self.is_v2 and "antialias" not in options
        is_exact &= not (RESIZES_BY_FLOATS and options["interpolation"] is Mode.BILINEAR)
        is_smooth = options["interpolation"] in (Mode.BILINEAR, Mode.BICUBIC)
        self.may_round |= is_smooth and self.form != "picture" and not is_exact
        if self.rng.random() < 0.4:
            return self.T.Resize(self.new_size(), **options)
        if self.rng.random() < 0.2:
            short, long = sorted(self.size)
            sides = 17, int(17 * long / short)
            self.size = sides[::-1] if self.size[1] <= self.size[0] else sides
            return self.T.Resize(17, **options)
        scale, ratio = self.rng.choice([((0.08, 1), (0.75, 1.33)), ((0.9, 1), (2, 3))])
        return self.T.RandomResizedCrop(self.new_size(), scale, ratio, **options)

    def warp_options(self):
        modes = [Mode.NEAREST, Mode.NEAREST, Mode.BILINEAR]
        modes += [Mode.BICUBIC] * (self.form == "picture")
        mode = self.rng.choice(modes)
        self.may_round |= mode is Mode.BILINEAR and self.form != "picture"
        return {"interpolation": mode, "fill": self.fill()}

    def warp(self):
        kind, choose, options = self.rng.randrange(5), self.rng.choice, self.warp_options()
        degrees = choose([0, 10, 180, (45, 45), (90, 90), (-30, -30)])
        centre = choose([None, None, (3, 7)])
        if kind == 0:
            return self.T.RandomPerspective(choose([0.1, 0.5]), self.p(), **options)
        if kind <= 2:
            return self.T.RandomRotation(degrees, center=centre, **options)
        shift, scale = choose([None, (0.1, 0.3)]), choose([None, (0.7, 1.4), (2, 2)])
        shear = choose([None, 10, (-5, 5, 0, 20)])
        return self.T.RandomAffine(degrees, shift, scale, shear, center=centre, **options)

    def colour(self):
        amounts = [self.rng.choice([0, 0.4, 0.4, (1.3, 1.3), 2]) for _ in range(3)]
        if self.rng.random() < 0.2:
            self.may_round = True
            return self.T.GaussianBlur(self.rng.choice([3, (5, 9)]))
        self.may_round |= self.form == "floats" and amounts[1] != 0
        return self.T.ColorJitter(*amounts, self.rng.choice([0, 0.1, 0.5, (0.2, 0.2)]))

    def tone(self):
        choices = {
            "RandomInvert": [],
            "RandomAutocontrast": [],
            "RandomGrayscale": [],
            "RandomAdjustSharpness": [self.rng.choice([0, 0.3, 2])],
            "RandomSolarize": [0.5 if self.form == "floats" else self.rng.choice([128, 99.5])],
        }
        if self.form != "floats":
            choices |= {"RandomEqualize": [], "RandomPosterize": [self.rng.randint(1, 8)]}
        name = self.rng.choice(list(choices))
        self.may_round |= self.form == "floats" and name == "RandomAdjustSharpness"
        return getattr(self.T, name)(*choices[name], p=self.p())

    def grey(self):
        if self.is_v2 and self.rng.random() < 0.3:
            self.channels = 3
            return v2.RGB()
        count = self.rng.choice([1, 3])
        if self.is_v2 or self.form == "picture" or self.channels == 3:
            self.channels = count
        return self.T.Grayscale(count)

    def policy(self):
        options = self.warp_options() if self.rng.random() < 0.3 else {}
        name = self.rng.choice(["AutoAugment", "RandAugment", "TrivialAugmentWide"])
        if name == "AutoAugment":
            options["policy"] = self.rng.choice(list(v1.AutoAugmentPolicy))
        if name == "RandAugment":
            options |= {"num_ops": self.rng.randint(1, 3), "magnitude": self.rng.randrange(31)}
        return getattr(self.T, name)(**options)

    def erasing(self):
        values = [0, (1, 0, 1)[: self.channels], *["random"] * (self.form == "floats")]
        return self.T.RandomErasing(self.p(), value=self.rng.choice(values))
