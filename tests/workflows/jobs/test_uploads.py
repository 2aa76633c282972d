import pytest

from service.domain import limits
from service.domain.errors import NotFound
from service.store import jobs
from service.workflows.jobs import uploads


def test_an_upload_that_has_begun_to_expire_is_not_read_in_part(api, tmp_path, later):
    (path := tmp_path / "book").write_bytes(bytes(limits.MEGABYTE + 1))
    upload_id = uploads.keep_upload(api.installation, path)
    later(3601)
    with api.installation.database.write() as connection:
        jobs.drop_file_part(connection, *jobs.unneeded_file_parts(connection)[0])
    with pytest.raises(NotFound), uploads.uploaded_file(api.installation, upload_id):
        pass
