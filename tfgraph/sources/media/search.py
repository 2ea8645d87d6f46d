"""Searches for files once, and tells whether they are photos or clips. It needs no pyarrow."""

from collections import Counter
from contextlib import ExitStack
from typing import NamedTuple

from tfgraph.errors import DataError, quote_all
from tfgraph.sources.files.names import Files, Found, expand, patterns_in
from tfgraph.sources.formats import KINDS
from tfgraph.sources.media.kinds import NOUNS, Others, commoner, sorted_out
from tfgraph.sources.media.listing import Listing
from tfgraph.stores.store import Store


class Media(NamedTuple):
    kind: str
    # It may have some of the other kind too.
    listing: Listing
    others: Others
    # Whether `format=` has chosen the kind.
    is_asked: bool


def search(files: Files, store: Store, given_format: str | None) -> Media | list[Found]:
    """Where pictures only lie beside other data, the list has them too."""
    patterns, is_asked = patterns_in(files), given_format in KINDS
    if given_format and not is_asked:
        return expand(patterns, store)
    with ExitStack() as stack:
        listing = Listing(stack)
        found = expand(patterns, store, listing)
    if found and not (len(listing) or is_asked):
        return found
    if (others := sorted_out(found, len(listing), listing.paired(found), is_asked)) is None:
        return expand(patterns, store)
    for each, kind in others.media.items():
        listing.add(each, kind)
    where = quote_all(patterns, 3)
    counts = Counter({kind: listing.kinds.count(number) for number, kind in enumerate(KINDS)})
    if not (counts[given_format] if given_format else counts.total()):
        raise DataError(f"{where} holds no {NOUNS.get(given_format or '', 'data')}. Check the path.")
    return Media(given_format or commoner(counts, where), listing, others, is_asked)
