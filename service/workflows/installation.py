"""One process's handle on a database."""

from service.settings import Settings
from service.store.database import Database
from service.store.migrate import migrate
from service.workflows.cache import Cache


class Installation:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database(settings.database_url)
        self.cache = Cache(self.database)


def open_installation(settings: Settings) -> Installation:
    installation = Installation(settings)
    migrate(installation.database)
    return installation
