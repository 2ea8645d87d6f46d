"""Checks many rules on many clips, in few ops."""

import tensorflow as tf

from tfgraph.decoding.refusals import refused_unless

# For each clip, whether it passes; and a message, whose tensors have an int64 for each clip.
Rule = tuple[tf.Tensor, list[str | tf.Tensor]]

CONVERT = "Convert it to PCM WAV, as with: ffmpeg -i IN -c:a pcm_s16le OUT.wav"
DAMAGED = "The file is cut short or damaged; replace it."


def checked_rules(subject: tf.Tensor, rules: list[Rule], key: str) -> tf.Tensor:
    """The error is that of the first rule that the first bad clip breaks, since later rules rest on earlier ones."""
    broken = ~tf.stack([ok for ok, _ in rules], axis=1)

    def sentence() -> tf.Tensor:
        clip, rule = tf.unstack(tf.gather(tf.where(broken), 0))

        # One table of all the parts takes few ops, and tf.data optimizes each op whenever an iterator starts.
        parts = [part for _, message in rules for part in message]
        numbers = tf.stack([part for part in parts if not isinstance(part, str)], axis=1)
        places = tf.constant([[place] for place, part in enumerate(parts) if not isinstance(part, str)])
        texts = [part if isinstance(part, str) else "" for part in parts]
        words = tf.tensor_scatter_nd_update(texts, places, tf.strings.as_string(tf.gather(numbers, clip)))
        owners = tf.constant([at for at, (_, message) in enumerate(rules) for _ in message], tf.int64)
        return tf.strings.reduce_join(tf.where(tf.equal(owners, rule), words, ""))

    return refused_unless(subject, ~broken, key, sentence)
