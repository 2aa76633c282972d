from service.domain.book.records import named_identity
from service.store import applicants
from tests.support import books


def test_postgresql_reads_only_the_wanted_records_before_it_has_statistics(new_api, new_database):
    api, book = new_api(new_database("postgresql")), books.small_book(3000)
    with api.installation.database.write() as connection:
        connection.exec_driver_sql("ALTER TABLE applicants SET (autovacuum_enabled = false)")
    api.post("/v1/applicants", book, 201)
    wanted = [named_identity(row["external_id"]) for row in book[:1000]]
    entries_read = """
        SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
        WHERE indrelid = 'applicants'::regclass
    """
    with api.installation.database.snapshot() as connection:
        before = connection.exec_driver_sql(entries_read).scalar()
        assert len(applicants.facts(connection, wanted)) == 1000
        assert connection.exec_driver_sql(entries_read).scalar() - before == 1000
