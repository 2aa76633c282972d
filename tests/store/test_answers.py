from service.domain.deciding.decision import Decision
from service.store import answers


def test_every_member_of_a_decision_is_stored():
    assert Decision.__struct_fields__ == answers.MEMBERS
