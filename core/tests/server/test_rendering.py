"""What becomes of any text on its way to the page."""

from hypothesis import given, settings
from hypothesis import strategies as st

from dex_agents_cli_core.server.page.markdown import DEEPEST, markdown_tree
from dex_agents_cli_core.server.pasted_keys import Fingerprint, mask_pasted
from dex_agents_cli_core.server.tokens import digest_of
from dex_agents_cli_core.text import printable

TAGS = "p a span em strong s code pre br hr ul ol li blockquote table thead tbody tr th td"
PIECES = [
    *("*", "**", "`", "```", "~~", "# ", "> ", "- ", "3. ", "\n", "\n\n", "|a|\n|-:|\n", "---"),
    *("[", "![", "](", ")", "<", ">", "<img src=x>", "&#x202e;", "\u202e", "\x1b", "word", " "),
    *("javascript:a", "data:image/png;base64,A", "//host", "/api/me", "https://example.com"),
]


def depth_of_safe(nodes):
    deepest = 0
    for node in nodes:
        if isinstance(node, str):
            assert node == printable(node)
            continue
        tag, attributes, *children = node
        assert tag in TAGS.split() or tag in [f"h{level}" for level in range(1, 7)]
        assert set(attributes) <= {"href", "title", "target", "rel", "class", "start"}
        assert attributes.get("href", "https://").startswith("https://")
        deepest = max(deepest, 1 + depth_of_safe(children))
    return deepest


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_markdown_gives_only_harmless_elements(text):
    depth_of_safe(markdown_tree(text))


def test_deep_nesting_is_flattened_without_losing_its_text():
    tree = markdown_tree("*" * 3000 + "core" + "*" * 3000)
    assert depth_of_safe(tree) <= DEEPEST + 1
    assert "core" in str(tree)


def test_a_list_with_code():
    assert markdown_tree("3. a `b`") == [["ol", {"start": 3}, ["li", {}, "a ", ["code", {}, "b"]]]]


def test_a_key_is_recognised_by_its_fingerprint_or_its_shape():
    key = "aaab-1234-5678"
    known = {Fingerprint("MY_KEY", key[:3], len(key), digest_of(key))}
    text = f"a{key}, aaab-1234-0000 and sk-ant-{'x' * 40}"
    assert mask_pasted(text, known) == "a[masked:MY_KEY], aaab-1234-0000 and [masked:KEY]"
