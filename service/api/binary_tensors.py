"""The inference protocol's binary extension: a JSON header, and then each tensor's bytes.

Bytes have no null, so NaN stands for a missing number and empty text for any other missing value.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from service.domain.errors import Malformed

HEADER_LENGTH = "Inference-Header-Content-Length"
NUMBER_TYPES = {
    "BOOL": np.dtype("?"),
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
}
_TEXT_LENGTH = struct.Struct("<I")


def bad_tensor(detail: str) -> Malformed:
    return Malformed("bad_tensor", detail)


def split(body: bytes, header_length: str) -> tuple[bytes, memoryview]:
    is_number = header_length.isascii() and header_length.isdigit() and len(header_length) < 19
    if not is_number or (length := int(header_length)) > len(body):
        raise bad_tensor(f"{HEADER_LENGTH} must be the size of the JSON that starts the body.")
    return body[:length], memoryview(body)[length:]


def decode(name: str, datatype: str, count: int, data: memoryview) -> list[Any]:
    if datatype == "BYTES":
        return _texts(name, count, data)
    kind = NUMBER_TYPES[datatype]
    if len(data) != count * kind.itemsize:
        raise bad_tensor(f"Input {name} needs {count * kind.itemsize} bytes, not {len(data)}.")
    numbers = np.frombuffer(data, kind)
    if np.isinf(numbers).any():
        raise bad_tensor(f"Input {name} holds an infinite number.")
    values = numbers.tolist()
    if datatype in ("FP16", "FP32"):
        # Widened as it is, 0.4 would become 0.4000000059, and break a limit of 0.4.
        values = [x if x.is_integer() else float(str(kind.type(x))) for x in values]
    return [None if math.isnan(x) else x for x in values]


def _texts(name: str, count: int, data: memoryview) -> list[str | None]:
    texts, end = [], 0
    try:
        for _ in range(count):
            start = end + _TEXT_LENGTH.size
            end = start + _TEXT_LENGTH.unpack_from(data, end)[0]
            texts.append(str(data[start:end], "utf-8") or None)
    except UnicodeError:
        raise bad_tensor(f"Input {name} must hold text in UTF-8.") from None
    except struct.error:
        end = -1
    if end != len(data):
        raise bad_tensor(f"Input {name} must hold {count} texts, each after its length in 4 bytes.")
    return texts


def encode(datatype: str, values: Sequence[Any]) -> bytes:
    if datatype == "BYTES":
        texts = [(value or "").encode() for value in values]
        return b"".join(_TEXT_LENGTH.pack(len(text)) + text for text in texts)
    return np.array(values, NUMBER_TYPES[datatype]).tobytes()
