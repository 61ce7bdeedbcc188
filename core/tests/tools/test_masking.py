from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dex_agents_cli_core import masking
from dex_agents_cli_core.paths import private_folder

SECRETS = {"ab1ab1ab1": "A", "ab1ab1ab1-longer": "B", "1-longer-than": "C"}


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from([*SECRETS, "ab1", "a", "-", "-than", "\n"])), st.integers(1, 20))
def test_masking_in_pieces_equals_masking_at_once(parts, size):
    text, masker = "".join(parts), masking.StreamMasker()
    with patch.object(masking, "_names", dict(SECRETS)):
        pieces = [masker.feed(text[start : start + size]) for start in range(0, len(text), size)]
        masked = "".join(pieces) + masker.flush()
        assert masked == masking.mask(text)
    assert not any(secret in masked for secret in SECRETS)


def test_ordinary_output_is_not_held_back(key):
    assert masking.StreamMasker().feed("progress 10%") == "progress 10%"


@pytest.mark.parametrize("dummy", ["", "x", "ollama", "postgres", "EMPTY", "not-needed"])
def test_a_placeholder_is_withheld_but_not_masked(bench, monkeypatch, dummy):
    monkeypatch.setenv("LOCAL_KEY", dummy)
    masking.protect(["LOCAL_KEY"])
    assert masking.mask(f"run {dummy} now") == f"run {dummy} now"
    assert "LOCAL_KEY" not in masking.tool_environment()


def test_expanding_home_in_the_configuration_does_not_make_it_secret(bench):
    masking.protect(["HOME"])
    assert masking.mask(str(bench.home)) == masking.tool_environment()["HOME"]


def test_a_server_token_made_later_is_masked(bench):
    assert masking.mask("token-0123456789") == "token-0123456789"
    (private_folder() / "server-token").write_text("token-0123456789\n")
    assert masking.mask("token-0123456789") == "[masked:SERVER_TOKEN]"
