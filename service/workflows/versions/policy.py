"""Read and set the lending policy."""

from service.domain.checks import Json
from service.domain.deciding.policy_validation import parse_policy
from service.domain.roles import Caller
from service.domain.schema.fields import Schema
from service.store import audit, schemas, state
from service.store.database import Connection
from service.workflows.installation import Installation
from service.workflows.versions import catalog


def in_force(connection: Connection) -> Json:
    """The live version's policy or, with nothing live, the one kept for the next training."""
    live = catalog.live_document(connection)
    return dict(live["policy"] if live else state.read(connection).first_policy or {})


def read(installation: Installation) -> Json:
    with installation.database.read() as connection:
        return in_force(connection)


def change(installation: Installation, caller: Caller, document: object) -> Json:
    with installation.database.write() as connection:
        state.lock(connection)
        live = catalog.live_document(connection)
        schema = Schema(live["schema"]) if live else schemas.current(connection)
        policy, number = parse_policy(document, schema), None
        if live:
            content, based_on = live | {"policy": policy}, live["version"]
            note = f"The weights of version {based_on} with a new policy"
            number = catalog.add(connection, caller, content, "policy", note, based_on)["version"]
        else:
            state.update(connection, first_policy=policy)
        audit.add(connection, caller, "policy_set", version=number)
    return {"model_version": number, "policy": policy}
