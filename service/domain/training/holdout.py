"""Which records are kept out of training, to measure it on."""

import numpy as np

from service.domain.book.arrays import Book
from service.domain.errors import Invalid
from service.domain.training.options import TrainingOptions
from service.learning.arrays import Mask


def holdout_start(book: Book, options: TrainingOptions) -> str | None:
    """For the `latest` split, the moment from which records are held out."""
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
    wanted = min(max(round(options.holdout * len(moments)), 1), len(later))
    return f"{later[-wanted]}Z"


def held_out(book: Book, options: TrainingOptions, start: str | None) -> Mask:
    if start:
        return np.asarray(book.decided_at >= np.datetime64(start[:-1]))
    return np.asarray(book.draw < options.holdout)
