"""Workflows word their advice for the command line and the API. This names controls instead."""

import re
import shlex
from collections.abc import Callable, Mapping

# The controls of the page that checks a file, by the option that each stands for.
COLUMN_CONTROLS = {
    "approved": "The decision",
    "defaulted": "Whether the loan defaulted",
    "line": "The credit line granted",
    "id": "The application's id",
    "decided_at": "The date of the decision",
    "default_date": "The date of the default",
}
_BY_FLAG = {name.replace("_", "-"): label for name, label in COLUMN_CONTROLS.items()}
_OF_A_COLUMN = "|".join(_BY_FLAG)
_SHELL_WORD = r"""(?:'[^']*'|"'")+|[\w@%+=:,./-]*[\w@%+=/-]"""

_Wording = str | Callable[[re.Match[str]], str]


def _entry(found: re.Match[str]) -> str:
    return f"“{shlex.split(found[2])[0]}” under “{_BY_FLAG[found[1]]}”"


# In this order, so that a whole sentence goes before the option in it.
_ADVICE: dict[str, _Wording] = {
    r" \(over HTTP, [^)]*\)": "",
    r"Name each with --map COLUMN=FIELD, or skip them with --ignore-unknown": (
        "Say below what each one is, or tick “Skip all other columns”"
    ),
    r"To add them to the schema, or for a new book, run `creditline schema infer`": (
        "“Propose a schema from the file” adds them as fields"
    ),
    r"see `creditline schema infer --help`": "upload the file again and give that column its role",
    r"To name a target, give --approved \S+ or --defaulted [\w=]+": (
        "To name a target, fill in “The decision” or “Whether the loan defaulted”"
    ),
    r"give --id COLUMN": "name it under “The application's id”",
    r"give --line COLUMN": "name it under “The credit line granted”",
    rf"--({_OF_A_COLUMN}):": lambda found: f"“{_BY_FLAG[found[1]]}”:",
    rf"--({_OF_A_COLUMN}) ({_SHELL_WORD})": _entry,
    r"the option says so": "you said so",
    r"another option names": "another box names",
    r"--currency must": "“Currency code” must",
    r"give --currency": "fill in “Currency code”",
    r"give --fresh": "tick “Do not build on the stored book's schema”",
    r"To go ahead, give --yes": "To go ahead, upload the file again",
    r"Then run `creditline schema confirm`, and": "Then confirm them on the Data page, and",
    r"give --skip COLUMN": "make it a “Skipped column”",
    r"Import it again with its date, as in --as-of [\d-]+": "Import it with its “Date of the file”",
    r"Give --percent points to read 12% as 12, .*? 0\.12": "Choose under “Percentages”",
    r"leave such rows out with --skip-invalid": "tick “Leave out the bad rows”",
    r"(right as they are), give --percent \w+": r"\1, choose that under “Percentages”",
    r"give --status WORD=yes or WORD=no": "add it to the value map",
    r"give --percent points": "set “Percentages” to “12% is 12”",
    r"Give --decimal": "Set “Decimal mark” to --decimal",
    r"--decimal (point|comma)": lambda found: f"“{found[1].capitalize()}”",
    r"Give --date-order": "Set “Dates” to --date-order",
    r"--date-order dmy": "“Day first”",
    r"--date-order mdy": "“Month first”",
    r"with --sheet": "under “Sheet”",
    r"--encoding": "“Encoding”",
    r"give --base-rate": "fill in “True default rate” when you train",
    r"give --correct": "tick “Correct the history”",
    r"give --force": "tick “Erase even what must still be kept”",
    r"promote with --force": "promote it from its page",
    r'put "caps": \[.*?\] in the policy\'s line': "add a cap of 1 times this field to the policy",
    r'Only a field with "use": "rules" takes monitor': "“Also monitor it” is for “Rules only”",
    r'Another rule has the id (?=")': "Another rule has the reason code ",
    r"Missing data for required field": "Fill this in",
    r"one of external_id, subject_id and prediction_id": "exactly one of the three ids",
    r" \(\d+ more under errors\.\)": "",
}
# The API's keys. These are left alone between quotation marks, where a user's own text stands.
_KEYS = {
    "Give either cutoff or refer_between": "Give either this or a band in which to refer",
    "Its min is above its max": "Its least value is above its greatest",
    "Set min to 0": "Set its least value to 0",
    "need a min of": "need a least value of",
    "takes no min": "takes no least value",
    "takes no max": "takes no greatest value",
    "Must hold 2 to 2 items": "Name two, with a semicolon between them",
    "taken as approved": "taken as the decision",
    "taken as credit_line": "taken as the line granted",
    "taken as external_id": "taken as the application's id",
    "taken as subject_id": "taken as the person's id",
    "taken as decided_at": "taken as the date of the decision",
    "taken as default_date": "taken as the date of the default",
    "line.min": "the smallest line",
    "line.max": "the largest line",
    "line.round_to": "the rounding step",
    "risk.refer_above": "the threshold for referring",
    "risk.decline_above": "the threshold for declining",
    "refer_between": "the band in which to refer",
    "cutoff": "the cut-off",
    "up_to": "“Risk up to”",
    "max_line": "largest line",
    "missing_codes": "codes for no value",
}
_QUOTED = r'"(?:[^"\\]|\\.)*"|“[^”]*”'


def reworded(text: str) -> str:
    for pattern, wording in _ADVICE.items():
        text = re.sub(pattern, wording, text)
    return _replaced_outside_quotes(text, _KEYS)


def with_labels(text: str, labels: Mapping[str, str]) -> str:
    """A name that is a plain word may be the sentence's own, unless it opens it."""
    names = (name for name in labels if not name.isalpha() or text.startswith(name))
    return _replaced_outside_quotes(text, {name: labels[name] for name in names})


def _replaced_outside_quotes(text: str, wordings: Mapping[str, str]) -> str:
    if not (present := [re.escape(key) for key in wordings if key in text]):
        return text
    pattern = rf"{_QUOTED}|\b(?:{'|'.join(present)})\b"
    return re.sub(pattern, lambda found: wordings.get(found[0], found[0]), text)
