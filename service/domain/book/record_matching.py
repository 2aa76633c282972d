"""Matches a file's rows to stored records that have no id, when the columns have changed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from hashlib import blake2b

import orjson

from service.domain.book.records import Content, digest, digest_in, given_values

# Each call iterates over the records again, and yields their identities and contents.
Records = Callable[[], Iterable[tuple[str, Content]]]
# The same for a file, with each row's number first. The rows may come in any order.
NumberedRecords = Callable[[], Iterable[tuple[int, str, Content]]]

_OLDEST_RECORDS = 10


def _key(content: Content, names: Sequence[str]) -> bytes:
    values = given_values(content)
    return blake2b(orjson.dumps([values.get(name) for name in names]), digest_size=12).digest()


def stored_identities(
    stored: Records, rows: NumberedRecords, columns: Collection[str]
) -> dict[str, str]:
    """Maps each row's content identity to the identity of the stored record that it matches.

    Rows are compared with records on the columns that both have.
    """
    in_some: set[str] = set()
    in_oldest: set[str] = set()
    has_changed = False
    for count, (identity, content) in enumerate(stored()):
        in_some.update(given_values(content))
        in_oldest = set(in_some) if count < _OLDEST_RECORDS else in_oldest
        has_changed = has_changed or digest_in(identity) != digest(content)
    if in_some == in_oldest == set(columns) and not has_changed:
        return {}
    found: dict[str, str] = {}
    # Older records lack the columns that were added later, so a second try leaves those out.
    for shared in dict.fromkeys(
        tuple(sorted(x.intersection(columns))) for x in (in_some, in_oldest)
    ):
        if 2 * len(shared) > min(len(in_some), len(columns)):
            found |= _matches(stored, rows, shared, found)
    return found


def _matches(
    stored: Records, rows: NumberedRecords, names: Sequence[str], earlier: dict[str, str]
) -> dict[str, str]:
    # Rows that are alike are paired with the records in the order of both.
    in_order = sorted((row, identity, _key(content, names)) for row, identity, content in rows())
    keys = {identity: key for _, identity, key in in_order}
    taken, contents, records = set(earlier.values()), set(), 0
    free: dict[bytes, list[str]] = defaultdict(list)
    for identity, content in stored():
        records += 1
        contents.add(hash(content))
        alike = free[_key(content, names)]
        if identity in keys:
            taken.add(identity)
        elif identity not in taken:
            alike.append(identity)
    for alike in free.values():
        alike.reverse()
    found = {
        identity: free[key].pop()
        for identity, key in keys.items()
        if identity not in taken and identity not in earlier and free.get(key)
    }
    # On fewer columns, two applicants can match by chance, but most of a file cannot.
    is_same_book = 2 * (len(found) + len(taken)) >= min(len(keys), records)
    distinct_share = len(free) / len(contents)
    return found if distinct_share == 1 or (distinct_share > 0.5 and is_same_book) else {}
