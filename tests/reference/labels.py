"""The entries for the steps that give tokens labels.

No entry knows of lists that are padded with another value than 0, so a Map makes a plain list of the labels.
tests/steps/text/ checks that padding, and the draws themselves.
"""

import tensorflow as tf

import tfgraph as tg
from tests.reference.steps import has_room, one_of, reference


def id_lists(case, shape):
    return case.unpadded(
        lambda column: (
            (column.dtype, column.shape) == ("int64", shape) and has_room(column) and not column.optional
        )
    )


def lifted(case, labels):
    """Adds the labels plus 100, and gives their key."""
    key = f"{labels}lifted"
    case.steps.append(tg.Map(lambda batch: {key: batch[labels] + 100}))
    return key


@reference("MaskTokens")
def mask_tokens(rng, case):
    if case.padded or not (key := one_of(rng, id_lists(case, (None,)))):
        return None
    column, labels = case.columns[key], case.new_key()
    # An export masks nothing, so it agrees with a call only if all ids are kept. Else the labels alone are known.
    keep = {each for each in column.items if case.servable or each % 3 == 0} | {8}  # A Concat adds the 8.
    case.steps.append(
        tg.MaskTokens(key, mask_id=200, rate=1, keep=list(map(int, keep)), labels=labels, num_ids=200)
    )
    case.columns[lifted(case, labels)] = column.after(
        "MaskTokens", lambda ids: [0 if each in keep else each + 100 for each in ids]
    )
    if not case.servable:
        del case.columns[key]
    return tg.Select(case.names())


@reference("Align")
def align(rng, case):
    if case.padded or not (key := one_of(rng, id_lists(case, (None, None)))):
        return None
    column, labels, word_ids = case.columns[key], case.new_key(), f"{case.new_key()}words"
    case.steps.append(tg.Map(lambda batch: {labels: tf.reduce_sum(batch[key], axis=2)}))
    case.steps.append(tg.Align(key, labels, word_ids=word_ids))

    def of_pieces(item):
        def flat(words):
            return [item(n, word, place) for n, word in enumerate(words) for place in range(len(word))]

        return column.after("Align", flat, shape=(None,))

    case.columns[key] = of_pieces(lambda _, word, place: word[place])
    case.columns[lifted(case, labels)] = of_pieces(lambda _, word, place: 0 if place else sum(word) + 100)
    case.columns[lifted(case, word_ids)] = of_pieces(lambda n, *_: n + 100)
    return tg.Select(case.names())
