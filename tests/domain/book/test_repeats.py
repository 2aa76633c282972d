from hypothesis import given
from hypothesis import strategies as st

from service.domain.book.outcomes import Claim
from service.domain.book.repeats import repeats_among

DAYS = st.sampled_from([None, "2025-01-31", "2025-02-01", "2026-01-01"])


@given(st.lists(st.builds(Claim, st.sampled_from("abcd"), st.booleans(), DAYS), max_size=9))
def test_the_arrays_find_what_comparing_each_pair_finds(claims):
    stands, is_contradicted = repeats_among(claims)
    for name in {claim.identity for claim in claims}:
        rows = [index for index, claim in enumerate(claims) if claim.identity == name]
        own = [claims[row] for row in rows]
        clash = any(
            a.defaulted != b.defaulted and a.as_of in (None, b.as_of) for a in own for b in own
        )
        assert set(is_contradicted[rows]) == {clash}
        [standing] = [claims[row] for row in rows if stands[row]]
        assert (standing.as_of or "") == max(claim.as_of or "" for claim in own)
