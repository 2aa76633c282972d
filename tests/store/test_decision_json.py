from service.domain.decisioning.decision import Decision
from service.store import decision_json


def test_every_member_of_a_decision_is_stored():
    assert Decision.__struct_fields__ == decision_json.MEMBERS
