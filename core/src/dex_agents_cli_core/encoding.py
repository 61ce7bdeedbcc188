"""JSON for data that holds text from anywhere."""

import msgspec

_encode = msgspec.json.Encoder().encode


def encode_json(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        import json

        return well_formed(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)).encode()


def well_formed(text: str) -> str:
    """Join surrogate pairs that a stream split, and replace lone ones, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
