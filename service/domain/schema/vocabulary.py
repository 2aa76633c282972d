"""Recognises headers and values by the word lists in `words.toml`."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache
from importlib.resources import files


def as_name(header: str) -> str:
    """`Annual Income ($)` and `annualIncome` both give annual_income."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", header) if not unicodedata.combining(c)
    )
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", letters).casefold()
    return re.sub(r"[\W_]+", "_", words).strip("_")


@cache
def _lists() -> dict[str, list[str]]:
    by_meaning = tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))
    return {
        meaning: [entry.strip() for entry in ",".join(languages.values()).split(",")]
        for meaning, languages in by_meaning.items()
    }


@lru_cache(4096)
def normalised_words(text: str) -> str:
    """Returns the words that carry meaning: `No. of Loans12m` gives "no loans 12 m"."""
    split = re.sub(r"(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text[:300].replace("#", " no "))
    found = re.findall(r"\d+|[^\d_]+", as_name(split))
    return " ".join([word for word in found if word not in _lists()["filler"]] or found)


class Words:
    def __init__(self, *meanings: str) -> None:
        self.entries = [entry for meaning in meanings for entry in _lists()[meaning]]

    @cached_property
    def _anywhere(self) -> re.Pattern[str]:
        # The longest first, so that "not fully paid" is taken whole.
        entries = sorted(set(self.entries), key=lambda entry: (-len(entry), entry))
        spellings = ("[a-z]*".join(map(normalised_words, entry.split("*"))) for entry in entries)
        return re.compile(rf"\b(?:{'|'.join(spellings).replace(' ', ' ?')})\b")

    def are(self, text: str) -> bool:
        """Returns whether the whole text is one of the entries."""
        return bool(self._anywhere.fullmatch(normalised_words(text)))

    def occur_in(self, text: str) -> bool:
        return bool(self._anywhere.search(normalised_words(text)))

    def make_up(self, text: str) -> bool:
        """Returns whether the text has only entries and numbers."""
        return not re.search(r"[^\d ]", self.cut_from(text))

    def cut_from(self, text: str) -> str:
        return self._anywhere.sub("", normalised_words(text))


words = cache(Words)


def says(header: str, meaning: str, *beside: str) -> bool:
    """Returns whether a header has a word of this meaning, and otherwise only neutral words.

    Numbers count as neutral. `Loan default flag` says default. `Defaults on file` does not.
    """
    others = words(meaning, "neutral", *beside)
    if words(meaning).occur_in(header):
        return others.make_up(header)
    # Two words may be joined, as in `loanamt` and `Kundennummer`.
    joined = normalised_words(header)
    return " " not in joined and any(
        (words(meaning).are(one) and others.are(other))
        for at in range(2, min(len(joined), 40) - 1)
        for one, other in ((joined[:at], joined[at:]), (joined[at:], joined[:at]))
    )


def include_running_loans(statuses: Iterable[str]) -> bool:
    return any(words("running_loan").are(status.partition("(")[0]) for status in statuses)


def is_later_event(header: str) -> bool:
    if words("earlier").occur_in(words("later_event").cut_from(header)):
        return False
    return words("later_event").occur_in(header) or words("balance").are(header)


def is_applicants_fact(header: str) -> bool:
    """Returns whether the header names something that lenders commonly ask an applicant."""
    is_asked = words("fact", "asked").occur_in(header) or says(header, "loan_amount")
    return is_asked and not is_later_event(header)


def is_understood(header: str) -> bool:
    """Returns whether the header names a fact about an applicant, in known words only."""
    beside = ("qualifier", "asked", "count", "number_of", "years", "person", "earlier")
    return words("fact", "loan_amount", *beside).make_up(header) and is_applicants_fact(header)
