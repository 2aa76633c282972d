import gzip
import json
import tracemalloc
import zlib

from service.domain import limits
from tests.support.api import APPLICANT

BOOK = (",".join(APPLICANT) + "\n1,2,3,4").encode()


def packed(encoding, media_type="application/json"):
    return {"headers": {"Content-Encoding": encoding, "Content-Type": media_type}}


def test_a_compressed_body_is_taken_whole_or_not_at_all(new_api):
    api, whole = new_api(), gzip.compress(BOOK)
    for broken in (whole[:-1], whole + whole, whole[:-8] + bytes(8), BOOK, b""):
        assert (
            api.upload(broken, status=400, **packed("gzip", "text/csv"))["code"] == "bad_encoding"
        )
    assert api.stored() == []
    assert api.upload(whole, **packed("gzip", "text/csv"))["created"] == 1
    padded = zlib.compress(json.dumps([APPLICANT]).encode().rjust(3 * limits.MEGABYTE))
    api.post("/v1/applicants", status=201, content=padded, **packed("deflate"))
    assert len(api.stored()) == 2


def test_a_body_is_unpacked_no_further_than_its_limit(new_api):
    api, bomb = new_api(), gzip.compress(bytes(64 * limits.MEGABYTE), 1)
    tracemalloc.start()
    refusal = api.post("/v1/predictions", status=413, content=bomb, **packed("gzip"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ("unpacked" in refusal["detail"], peak < 16 * limits.MEGABYTE) == (True, True)
