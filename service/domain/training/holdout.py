"""Chooses the holdout: the records that training leaves out, to measure the models on."""

import numpy as np

from service.domain.book.arrays import Book
from service.domain.errors import Invalid
from service.domain.training.options import TrainingOptions
from service.learning.arrays import Floats, Mask


def holdout_start(
    book: Book, options: TrainingOptions, exposure: Floats | None = None
) -> str | None:
    """Returns the timestamp from which the `latest` split holds records out.

    Loans count by their `exposure`. Otherwise the holdout would have only unseasoned loans.
    """
    if options.split != "latest" or not options.holdout:
        return None
    timestamps = np.sort(book.decided_at[~np.isnat(book.decided_at)])
    later = timestamps[timestamps > timestamps[0]] if len(timestamps) else timestamps
    if not len(later):
        raise Invalid(
            "no_dates",
            "The latest split needs records with at least two different decided_at values. "
            "Import them, or use the hash split.",
        )
    wanted = round(options.holdout * len(timestamps))
    if exposure is not None:
        newest_first = exposure[np.argsort(book.decided_at)[: len(timestamps)]][::-1].cumsum()
        wanted = int(np.searchsorted(newest_first, options.holdout * newest_first[-1] + 0.5))
    wanted = min(max(wanted, 1), len(later))
    return f"{later[-wanted]}Z"


def held_out(
    book: Book, options: TrainingOptions, start: str | None, copies_together: bool = True
) -> Mask:
    if start:
        return np.asarray(book.decided_at >= np.datetime64(start[:-1]))
    return np.asarray((book.shared_draw if copies_together else book.draw) < options.holdout)
