"""Which records are kept out of training, to measure it on."""

import numpy as np

from service.domain.book.arrays import Book
from service.domain.errors import Invalid
from service.domain.training.options import TrainingOptions
from service.learning.arrays import Floats, Mask


def holdout_start(
    book: Book, options: TrainingOptions, exposure: Floats | None = None
) -> str | None:
    """For the `latest` split, the moment from which records are held out.

    Loans count by their `exposure`, or the holdout would be only those that have shown nothing yet.
    """
    if options.split != "latest" or not options.holdout:
        return None
    moments = np.sort(book.decided_at[~np.isnat(book.decided_at)])
    later = moments[moments > moments[0]] if len(moments) else moments
    if not len(later):
        raise Invalid(
            "no_dates",
            "The latest split needs records with at least two different decided_at values. "
            "Import them, or use the hash split.",
        )
    wanted = round(options.holdout * len(moments))
    if exposure is not None:
        newest_first = exposure[np.argsort(book.decided_at)[: len(moments)]][::-1].cumsum()
        wanted = int(np.searchsorted(newest_first, options.holdout * newest_first[-1] + 0.5))
    wanted = min(max(wanted, 1), len(later))
    return f"{later[-wanted]}Z"


def held_out(
    book: Book, options: TrainingOptions, start: str | None, copies_together: bool = True
) -> Mask:
    if start:
        return np.asarray(book.decided_at >= np.datetime64(start[:-1]))
    return np.asarray((book.shared_draw if copies_together else book.draw) < options.holdout)
