"""What torchvision's ColorJitter and RandAugment do to a Pillow image, at given draws."""

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
    "sharpness": ImageEnhance.Sharpness,
}
GEOMETRIC = "shear x", "shear y", "translate x", "translate y", "rotate"
OPS = "identity", *GEOMETRIC, *ENHANCERS, "posterize", "solarize", "autocontrast", "equalize"


def through(pixels, *changes):
    """Each change is a function, with its arguments after the image."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    for change, *arguments in changes:
        image = change(image, *arguments)
    return np.asarray(image).reshape(pixels.shape)


def jittered(image, name, amount):
    if name != "hue":
        return ENHANCERS[name](image).enhance(amount)
    if image.mode == "L":
        return image
    hue, *others = image.convert("HSV").split()
    turned = hue.point(lambda level: (level + int(amount * 255)) % 256)
    return Image.merge("HSV", (turned, *others)).convert("RGB")


def augmented(image, name, magnitude, sign):
    def affine(*matrix):
        return image.transform(image.size, Image.AFFINE, matrix, Image.NEAREST, fillcolor=0)

    def up_to(most):
        return sign * most * magnitude / 30

    if name in ENHANCERS:
        return jittered(image, name, 1 + up_to(0.9))
    return {
        "identity": lambda: image,
        "shear x": lambda: affine(1, up_to(0.3), 0, 0, 1, 0),
        "shear y": lambda: affine(1, 0, 0, up_to(0.3), 1, 0),
        "translate x": lambda: affine(1, 0, -int(up_to(150 / 331 * image.width)), 0, 1, 0),
        "translate y": lambda: affine(1, 0, 0, 0, 1, -int(up_to(150 / 331 * image.height))),
        "rotate": lambda: image.rotate(up_to(30), Image.NEAREST, fillcolor=0),
        "posterize": lambda: ImageOps.posterize(image, 8 - round(magnitude / 7.5)),
        "solarize": lambda: ImageOps.solarize(image, 255 - 8.5 * magnitude),
        "autocontrast": lambda: ImageOps.autocontrast(image),
        "equalize": lambda: ImageOps.equalize(image),
    }[name]()
