import hashlib
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dex_agents_cli_core.connectors.contract import portable_name
from dex_agents_cli_core.connectors.schemas import UnusableSchema, portable_parameters

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
DIALECT = {
    *("type", "description", "properties", "required", "items", "enum", "anyOf"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"),
}


def adapted(rule, **root):
    return portable_parameters({"properties": {"x": rule}, **root})[0]["properties"]["x"]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"const": "a"}, {"type": "string", "enum": ["a"]}),
        ({"const": 3}, {"type": "integer", "description": '("enum": [3])'}),
        ({"type": ["string", "null"]}, STRING | {"description": "May be null."}),
        ({"anyOf": [STRING, {"type": "null"}]}, STRING | {"description": "May be null."}),
        ({"type": ["string", "integer"]}, {"anyOf": [STRING, INTEGER]}),
        ({"oneOf": [STRING, INTEGER]}, {"anyOf": [STRING, INTEGER]}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        (STRING | {"format": "uri"}, STRING | {"description": '("format": "uri")'}),
        ({"$ref": "#/$defs/a~1b", "description": "Id."}, INTEGER | {"description": "Id."}),
        (True, {}),
    ],
)
def test_a_rule_is_said_in_the_common_dialect(rule, expected):
    assert adapted(rule, **{"$defs": {"a/b": INTEGER}}) == expected


def test_alternatives_at_the_top_become_one_object():
    by_id = {"properties": {"kind": {"const": "id"}, "id": INTEGER}, "required": ["kind", "id"]}
    by_url = {"properties": {"kind": {"const": "url"}, "url": STRING}, "required": ["kind", "url"]}
    schema, _ = portable_parameters({"oneOf": [by_id, by_url]})
    assert schema == {
        "type": "object",
        "properties": {
            "kind": {"anyOf": [STRING | {"enum": ["id"]}, STRING | {"enum": ["url"]}]},
            "id": INTEGER,
            "url": STRING,
        },
        "required": ["kind"],
        "description": "Give (kind, id) or (kind, url).",
    }


def test_a_recursive_schema_ends():
    node = {"properties": {"next": {"$ref": "#/$defs/node"}}}
    rule = adapted({"$ref": "#/$defs/node"}, **{"$defs": {"node": node}})
    assert rule["properties"]["next"]["type"] == "object"


def test_a_schema_that_doubles_at_each_level_is_refused():
    definitions = {
        str(n): {"properties": dict.fromkeys("abcdef", {"$ref": f"#/$defs/{n + 1}"})}  # noqa: RUF024
        for n in range(12)
    }
    with pytest.raises(UnusableSchema, match="more than 5,000 parts"):
        adapted({"$ref": "#/$defs/0"}, **{"$defs": definitions | {"12": STRING}})


def test_a_long_name_keeps_its_start_and_gains_a_digest():
    name = "n" * 65
    assert portable_name(name) == f"{'n' * 55}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    assert portable_name("n" * 64) == "n" * 64
    assert len({portable_name(name) for name in ("a.b", "a_b", "a/b")}) == 3


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(max_size=100))
def test_any_name_becomes_one_that_every_provider_takes(name):
    assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", portable_name(name))


_TYPES = st.sampled_from(["string", "integer", "number", "boolean", "array", "object", "null"])
_SCALARS = st.sampled_from([None, True, 0, 2.5, "", "a", "b"])
_NAMES = st.sampled_from(["a", "b", "const", "type"])


def _schemas(inner):
    some = st.lists(inner, min_size=1, max_size=2)
    parts = {
        "type": _TYPES | st.lists(_TYPES, min_size=1, max_size=3, unique=True),
        "const": _SCALARS,
        "enum": st.lists(_SCALARS, min_size=1, max_size=3),
        "properties": st.dictionaries(_NAMES, inner, max_size=2),
        "required": st.lists(_NAMES, max_size=2, unique=True),
        "$ref": st.sampled_from(["#", "#/$defs/d"]),
        **dict.fromkeys(["items", "additionalProperties"], inner),
        **dict.fromkeys(["anyOf", "oneOf", "allOf"], some),
    }
    pairs = st.one_of([st.tuples(st.just(key), part) for key, part in parts.items()])
    return st.lists(pairs, max_size=4).map(dict)


def _assert_in_dialect(rule):
    assert rule.keys() <= DIALECT
    assert isinstance(rule.get("type", ""), str)
    assert not ("anyOf" in rule and "type" in rule)
    assert ("items" in rule) == (rule.get("type") == "array")
    assert set(rule.get("required", ())) <= rule.get("properties", {}).keys()
    assert all(isinstance(value, str) and value for value in rule.get("enum", ()))
    for child in (*rule.get("properties", {}).values(), *rule.get("anyOf", ())):
        _assert_in_dialect(child)
    if "items" in rule:
        _assert_in_dialect(rule["items"])


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(_schemas(st.recursive(st.booleans(), _schemas, max_leaves=8)))
def test_any_valid_schema_lands_in_the_dialect(schema):
    result, _ = portable_parameters(schema | {"$defs": {"d": {"type": "array"}}})
    jsonschema.Draft202012Validator.check_schema(result)
    assert result["type"] == "object"
    _assert_in_dialect(result)


_KEYS = st.sampled_from(
    [*sorted(DIALECT), "$ref", "const", "allOf", "oneOf", "additionalProperties"]
)
_JUNK = st.recursive(
    _SCALARS | _TYPES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.dictionaries(_KEYS, _JUNK, max_size=3))
def test_junk_is_adapted_or_refused(schema):
    try:
        _assert_in_dialect(adapted(schema))
    except UnusableSchema as error:
        assert str(error).startswith("its schema")
