"""Makes a consistent copy of a SQLite database that may be in use."""

from pathlib import Path
from tempfile import TemporaryDirectory

from service.domain.errors import Conflict, NotFound
from service.workflows.installation import PRIVATE, Installation


def back_up(installation: Installation, path: Path) -> None:
    if not installation.database.is_sqlite:
        raise Conflict("not_sqlite", "This command copies SQLite. For PostgreSQL, use pg_dump.")
    if path.exists():
        raise Conflict("file_exists", f"{path} exists already. Choose a new name.")
    if not path.parent.is_dir():
        raise NotFound("no_folder", f"There is no folder {path.parent}.")
    # A copy that is cut short must not look like a backup.
    with TemporaryDirectory(dir=path.parent) as folder:
        partial = Path(folder, path.name)
        partial.touch(PRIVATE)
        installation.database.copy_to(partial)
        partial.rename(path)
