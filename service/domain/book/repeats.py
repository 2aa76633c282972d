"""Several outcomes of one loan in one list or file: a history, or a contradiction."""

from array import array
from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from service.domain.book.outcomes import Claim
from service.learning.arrays import Mask

CONTRADICTION = (
    "The rows with this id contradict each other. They may differ only where as_of does too."
)


class Repeats(NamedTuple):
    """Both are by the claims' places."""

    # Of each loan's claims, the one with the latest date.
    stands: Mask
    is_contradicted: Mask


def repeats_among(claims: Iterable[Claim]) -> Repeats:
    """Keeps 21 bytes of each claim, so that a file of millions fits in memory."""
    digests, dates, answers = bytearray(), array("i"), bytearray()
    for identity, defaulted, as_of in claims:
        digests += blake2b(identity.encode(), digest_size=16).digest()
        dates.append(int(as_of.replace("-", "")) if as_of else 0)
        answers.append(defaulted)
    keys = np.frombuffer(digests, np.uint64).reshape(-1, 2)
    order = np.lexsort((dates, *keys.T))
    keys, days, bad = keys[order], np.array(dates)[order], np.frombuffer(answers, bool)[order]

    is_first = np.ones(len(order), bool)
    is_first[1:] = (keys[1:] != keys[:-1]).any(axis=1)
    loans = np.cumsum(is_first) - 1
    turns = ~is_first & (bad != np.roll(bad, 1))
    # A claim with no date has no place in a history, and it sorts first.
    clashes = turns & ((days == np.roll(days, 1)) | (days[is_first] == 0)[loans])

    found = Repeats(np.empty_like(is_first), np.empty_like(is_first))
    found.stands[order] = np.roll(is_first, -1)
    found.is_contradicted[order] = np.isin(loans, loans[clashes])
    return found
