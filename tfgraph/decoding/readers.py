"""From the bytes of one image or mask to its pixels, the right way up."""

from dataclasses import dataclass

import tensorflow as tf

from tfgraph.columns.checks import checked
from tfgraph.decoding import exif, images, masks
from tfgraph.decoding.colours import Colours
from tfgraph.errors import quote
from tfgraph.limits import Limits
from tfgraph.schema import Feature


@dataclass(frozen=True)
class PictureReader:
    item: Feature
    key: str
    # None for a mask.
    colours: Colours | None
    # Whether it heeds an EXIF orientation.
    orient: bool
    # With this, a picture that needs turning is an error. It says why that may be wrong, and what to do.
    doubt: str = ""

    def checked(self, strings: tf.Tensor, limits: Limits) -> tf.Tensor:
        """The strings that `whole` takes, once their headers have passed."""
        check = images.checked_images if self.colours else masks.checked_masks
        return check(strings, self.item, self.key, limits)

    def whole(self, data: tf.Tensor) -> tf.Tensor:
        dtype = self.item.dtype
        image = (
            images.decode(data, dtype, self.colours, self.key) if self.colours else masks.decode(data, dtype)
        )
        if not self.orient:
            return image
        return exif.upright(image, self.orientation(data))

    def orientation(self, data: tf.Tensor) -> tf.Tensor:
        """The one by which to turn it."""
        if not self.orient:
            return tf.constant(exif.UPRIGHT)
        found = exif.orientation(data)
        if self.doubt:
            message = f"{quote(self.key)} has the EXIF orientation ", found, f", {self.doubt}"
            return checked(found, tf.equal(found, exif.UPRIGHT), *message)
        return found
