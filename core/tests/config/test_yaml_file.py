import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dex_agents_cli_core.yaml_file import YamlError, parse_yaml

QUICK = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def json_values(text):
    scalars = st.none() | st.booleans() | st.integers() | text
    return st.recursive(
        scalars, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=8
    )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((word, word) for word in ("yes", "off", "1:30", "2026-01-02", "1_000", "0b1", "=")),
        ("TRUE", True),
        ("False", False),
        ("~", None),
        ("", None),
        ("010", 10),
        ("0o10", 8),
        ("0x1F", 31),
        ("1e3", 1000.0),
        ("-.5", -0.5),
        ("'true'", "true"),
        ("!!str 12", "12"),
        ("!!float 1", 1.0),
        ("{404: x, true: y}", {"404": "x", "true": "y"}),
        ("[&a [1], *a]", [[1], [1]]),
        ("1\n---\n", 1),
    ],
)
def test_values_follow_the_core_schema(text, value):
    found = parse_yaml(f"key: {text}".encode()).data["key"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        (b"a: 1\nb: 2\n'a': 3", 3, "first is on line 1"),
        (b'{"a": 1, "a": 2}', None, "repeated"),
        (b"a: &x {b: 1}\nc:\n  <<: *x", 3, "merge"),
        (b"a: &x [*x]", 1, "anchor"),
        (b"a: !!python/object/apply:os.getcwd []", 1, "tag"),
        (b"a: !!int twelve", 1, "tag"),
        (b"a: .nan", 1, "not finite"),
        (b"a: 1e999", 1, "too large"),
        (b"a: " + b"9" * 5000, 1, "too large"),
        (b"a: {{name}}", 1, "key must be text"),
        (b"a: 1\n---\nb: 2", 3, "second document"),
        (b"a:\n\tb: 1", 2, "not tabs"),
        (b"a: 1\nb: Note: this", 2, "quote text"),
        (b"a: 1\nb: caf\xe9 au lait\n", 2, "UTF-8"),
        (b'["\\ud83d"]', None, "surrogate"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_names_its_line_and_cause(source, line, cause):
    with pytest.raises(YamlError, match=cause) as caught:
        parse_yaml(source)
    assert caught.value.line == line


def test_a_pointer_leads_to_its_line():
    document = parse_yaml(b"# note\na:\n  - x\n  - b/c:\n      d: 1\n")
    pointers = ["", "/a/0", "/a/1/b~1c/d", "/a/1/missing"]
    assert [document.line_of(pointer) for pointer in pointers] == [2, 3, 5, 4]


@pytest.mark.parametrize("suffix", ["", " # not JSON"])
def test_nesting_is_allowed_up_to_the_limit(suffix):
    assert parse_yaml(("[" * 64 + "]" * 64 + suffix).encode()).data
    with pytest.raises(YamlError, match="64 deep"):
        parse_yaml(("[" * 65 + "]" * 65 + suffix).encode())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_documents_are_refused_under_a_memory_cap():
    script = r"""
import resource
resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))
from dex_agents_cli_core.yaml_file import YamlError, parse_yaml
def chain(form, count):
    return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} {form(n)}\n" for n in range(count))
for text in (
    chain(lambda n: "[" + f"*a{n}," * 9 + "]", 30),
    chain(lambda n: f"[*a{n}]", 500),
    "a: &a " + "x" * 500_000 + "\nb: [" + "*a," * 100_000 + "]",
    "[" * 1_000_000,
    "[" + "[]," * 300_000 + "[]]",
    "#" * 2_000_000,
):
    try:
        parse_yaml(text.encode())
    except YamlError as error:
        print(error)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    causes = ["200,000 values", "64 deep", "aliases expand", "64 deep", "200,000", "larger than"]
    assert result.stderr == ""
    for cause, line in zip(causes, result.stdout.splitlines(), strict=True):
        assert cause in line


@QUICK
@given(json_values(st.text(st.characters(codec="utf-8"), max_size=6)), st.booleans())
def test_json_reads_back_unchanged(value, escaped):
    assert parse_yaml(json.dumps(value, indent="\t", ensure_ascii=escaped).encode()).data == value


@QUICK
@given(json_values(st.text("ab :#-\n'\"é", max_size=6)), st.booleans())
def test_yaml_reads_back_unchanged(value, flow):
    assert parse_yaml(yaml.safe_dump(value, default_flow_style=flow).encode()).data == value


@settings(QUICK, max_examples=300)
@given(st.text("a1.: -\n[]{},&*!|>'\"?%#\t\\\0", max_size=20))
def test_any_text_gives_json_data_or_one_line(text):
    try:
        data = parse_yaml(text.encode()).data
    except YamlError as error:
        assert error.message.isprintable()
    else:
        assert json.loads(json.dumps(data, allow_nan=False)) == data
