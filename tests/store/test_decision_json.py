import msgspec
import orjson
import pytest
from msgspec.structs import replace

from service.domain.decisioning.decision import Decision
from service.store.decision_json import ABSENT, members_of, texts_of
from tests.support.declarations import sample_of

FULL = sample_of(Decision)
BARE = replace(FULL, **ABSENT)


def read(text):
    return msgspec.convert(members_of(orjson.loads(text)), Decision)


@pytest.mark.parametrize("key", ABSENT)
def test_each_optional_key_is_stored_even_if_only_one_decision_has_it(key):
    decisions = [BARE, replace(BARE, **{key: getattr(FULL, key)})]
    assert list(map(read, texts_of(decisions))) == decisions


def test_a_decision_with_every_key_comes_back_whole():
    assert list(map(read, texts_of([FULL]))) == [FULL]


def test_the_keys_that_a_decision_does_not_use_take_no_room():
    assert orjson.loads(texts_of([BARE])[0])[8:] == [{}]
