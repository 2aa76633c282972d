"""One process's access to an installation: its settings, its database and its cache."""

from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from service.settings import Settings
from service.store import state
from service.store.database import Connection, Database
from service.store.migrate import REVISIONS, migrate
from service.workflows.cache import Cache
from service.workflows.worker_pools import PoolRunner

# The mode of a file that holds applicants' data: only its owner may read it.
PRIVATE = 0o600

P = ParamSpec("P")
Result = TypeVar("Result")


class Installation:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url, REVISIONS[-1])
        self.cache = Cache(self.database)
        # Only a server's worker has worker pools.
        self.pools: PoolRunner | None = None


def reading(
    query: Callable[Concatenate[Connection, P], Result],
) -> Callable[Concatenate[Installation, P], Result]:
    """Turns a query into a workflow, which takes the installation and opens its own connection."""

    def workflow(installation: Installation, /, *args: P.args, **kwargs: P.kwargs) -> Result:
        with installation.database.read() as connection:
            return query(connection, *args, **kwargs)

    return workflow


def has_database(settings: Settings) -> bool:
    """Returns False for a SQLite file that does not exist yet."""
    database = Database(settings.database_url)
    return not database.is_sqlite or Path(str(database.url.database)).exists()


def open_installation(settings: Settings) -> Installation:
    with closing(Database(settings.database_url)) as database:
        if database.is_sqlite:
            # On failure the file exists already, or else opening it will say what is wrong.
            with suppress(OSError):
                Path(str(database.url.database)).touch(PRIVATE, exist_ok=False)
        migrate(database)
    installation = Installation(settings)
    if settings.webhook_url:
        _keep_events(installation.database)
    return installation


def _keep_events(database: Database) -> None:
    with database.read() as connection:
        if state.read(connection).sends_events:
            return
    with database.write() as connection:
        if not state.lock(connection).sends_events:
            # No webhook has announced the current alarms, so the next check must.
            state.update(connection, sends_events=True, alarms=[])
