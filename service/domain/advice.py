"""What a user can do about a problem or a warning.

The API, the command and the console name their options differently, so advice is data, and each
interface words it.
"""

from typing import Literal

from msgspec import Struct

Option = Literal["as_of", "base_rate", "confirm_fields", "propose_schema"]


class Advice(Struct, frozen=True):
    # The opening of the sentence, such as "To set the true default rate".
    purpose: str
    option: Option
    value: str | None = None
