from service.domain.book.records import content_of, digest


def test_a_record_without_an_id_keeps_the_identity_that_was_released():
    record = {"income": 5.0, "home": "own", "debt": None, "approved": True, "credit_line": 900}
    assert digest(content_of(record)) == "82ea7f20269a9019975b8907"
