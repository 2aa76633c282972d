"""Sends each applicant to the version that decides for them, and puts the decisions in order."""

from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from service.domain.decisioning.challenger import Arm, ChallengerTest
from service.domain.decisioning.explanation import explain
from service.domain.decisioning.prediction import Prediction
from service.learning.arrays import Floats
from service.workflows.cache import Cache

# What a version's matrix of applicants depends on.
_MATRIX = attrgetter("schema", "makes_offers")


class Decided(NamedTuple):
    """Each iterator has a value for each applicant."""

    # In the order of `DECISION_KEYS`.
    columns: list[Iterator[Any]]
    versions: Iterator[int]
    horizons: Iterator[int | None]
    arms: Iterator[Arm | None]


class Routing(NamedTuple):
    """Which version decides: `version` alone, or else one of a test's two."""

    version: int
    test: ChallengerTest | None = None

    @classmethod
    def of(cls, cache: Cache, pinned: int | None) -> "Routing":
        if not pinned and (test := cache.challenger_test):
            return cls(test.champion_version, test)
        return cls(cache.number(pinned))

    @property
    def versions(self) -> tuple[int, ...]:
        return (self.version, self.test.version) if self.test else (self.version,)

    def decide(
        self, cache: Cache, applicants: Sequence[Any], single: bool, with_reasons: bool
    ) -> Decided:
        values = cache.reader(self.version, self.test).read(applicants, single)
        horizons = {x: cache.decider(x).scorecard.horizon_months for x in self.versions}

        def by(number: int, own: Floats) -> list[Iterator[Any]]:
            return [*map(iter, cache.decider(number).by_column(own, with_reasons).values())]

        if not (test := self.test):
            number = self.version
            return Decided(
                by(number, values), repeat(number), repeat(horizons[number]), repeat(None)
            )
        arms, challengers_values = test.arms_of(applicants), values
        if _MATRIX(cache.version(test.version)) != _MATRIX(cache.version(self.version)):
            challengers_values, is_valid = cache.reader(test.version, test).read_valid(applicants)
            # Whoever the challenger would refuse is in neither arm, so that the arms stay alike.
            arms = [arm if suits else None for arm, suits in zip(arms, is_valid, strict=True)]
        numbers = [test.version_for(arm) for arm in arms]
        by_version = {
            number: by(number, own[np.equal(numbers, number)])
            for number, own in ((self.version, values), (test.version, challengers_values))
            if number in numbers
        }
        columns: list[Iterator[Any]] = [
            map(next, map(dict(zip(by_version, own, strict=True)).__getitem__, numbers))
            for own in zip(*by_version.values(), strict=True)
        ]
        return Decided(columns, iter(numbers), map(horizons.get, numbers), iter(arms))

    def explained(
        self, cache: Cache, applicants: Sequence[Any], found: list[Prediction]
    ) -> list[Prediction]:
        def by(number: int) -> Iterator[Prediction]:
            is_own = [x.model_version == number for x in found]
            values = cache.reader(number, self.test).read([*compress(applicants, is_own)])
            return iter(explain(cache.decider(number), values, [*compress(found, is_own)]))

        explained = {number: by(number) for number in {x.model_version for x in found}}
        return [next(explained[x.model_version]) for x in found]
