"""Read and set the lending policy."""

from msgspec import Struct
from msgspec.structs import replace

from service.domain.access import Caller
from service.domain.deciding.policy import Policy
from service.domain.deciding.policy_validation import parse_policy
from service.domain.schema.fields import Schema
from service.store import audit, schemas, state, versions
from service.store.database import Connection
from service.workflows.installation import Installation
from service.workflows.versions import catalog


class SavedPolicy(Struct, frozen=True):
    """With nothing live there is no new version, and the policy is kept for the next training."""

    model_version: int | None
    policy: Policy


def in_force(connection: Connection) -> Policy:
    """The live version's policy or, with nothing live, the one kept for the next training."""
    live = versions.live(connection)
    return live.policy if live else state.read(connection).first_policy or Policy()


def read(installation: Installation) -> Policy:
    with installation.database.read() as connection:
        return in_force(connection)


def change(installation: Installation, caller: Caller, document: object) -> SavedPolicy:
    with installation.database.write() as connection:
        state.lock(connection)
        live = versions.live(connection)
        schema = Schema(live.schema) if live else schemas.current(connection)
        policy, number = parse_policy(document, schema), None
        if live:
            scorecard = replace(live, policy=policy)
            note = f"The weights of version {live.version} with a new policy"
            number = catalog.add(
                connection, caller, scorecard, "policy", note, live.version
            ).version
        else:
            state.update(connection, first_policy=policy)
        audit.add(connection, caller, "policy_set", version=number)
    return SavedPolicy(number, policy)
