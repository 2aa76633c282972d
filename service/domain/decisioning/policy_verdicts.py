"""Combines the models' verdicts with the policy's.

A rule or a cap that declines always wins. The models' decline stands unless the applicant is
unfamiliar. Anyone else is referred if there is any reason to refer, and otherwise approved.
"""

from collections.abc import Mapping
from itertools import compress

import numpy as np

from service.domain.decisioning.approval import IN_BAND
from service.domain.decisioning.deciding_models import NO_MODEL
from service.domain.decisioning.decision import FROM_A_MODEL, Reason, Verdict
from service.domain.decisioning.risk import IN_RISK_BAND
from service.domain.decisioning.rules import RuleHit

ZERO_LINE = Reason("zero_line", "policy", None, "The credit line comes to zero")
_REFERRALS = (IN_BAND, IN_RISK_BAND, NO_MODEL)

_Reasons = tuple[Reason, ...]


def apply_hits(
    hits: list[RuleHit],
    unfamiliar: Mapping[int, _Reasons],
    verdicts: list[Verdict],
    reasons: list[_Reasons],
) -> None:
    """Changes the models' `verdicts` and `reasons` in place. Both have an entry for each row."""
    hits = [hit for hit in hits if np.count_nonzero(hit.rows)]
    if not (hits or unfamiliar):
        return
    is_hit = np.array([hit.rows for hit in hits], bool).reshape(len(hits), len(verdicts)).T
    is_affected = np.asarray(is_hit.any(axis=1))
    is_affected[[*unfamiliar]] = True
    rows, width = is_affected.nonzero()[0], len(hits)
    # A byte for each hit. Many rows share a pattern, and so share their result.
    patterns = is_hit[rows].tobytes()
    known: dict[object, tuple[Verdict, _Reasons]] = {}
    for index, row in enumerate(rows.tolist()):
        pattern = patterns[index * width : index * width + width]
        case = pattern, verdicts[row], reasons[row], unfamiliar.get(row, ())
        if (result := known.get(case)) is None:
            result = known[case] = _combined([*compress(hits, pattern)], *case[1:])
        verdicts[row], reasons[row] = result


def _combined(
    hits: list[RuleHit], verdict: Verdict, model_reasons: _Reasons, unfamiliar: _Reasons
) -> tuple[Verdict, _Reasons]:
    if reasons := [hit.reason for hit in hits if hit.verdict == "decline"]:
        verdict = "decline"
    elif unfamiliar or verdict != "decline":
        reasons = [*unfamiliar, *(hit.reason for hit in hits)]
        reasons += [reason for reason in model_reasons if reason in _REFERRALS]
        # Stored decisions have this reason after the models' referrals.
        reasons.sort(key=lambda reason: reason is ZERO_LINE)
        verdict = "refer" if reasons else "approve"
    else:
        return verdict, model_reasons
    named = {reason.field for reason in reasons}
    reasons += [x for x in model_reasons if x.kind in FROM_A_MODEL and x.field not in named]
    # Several rules can give the same reason for one missing value.
    return verdict, tuple(dict.fromkeys(reasons))
