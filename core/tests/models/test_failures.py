import pytest

from dex_agents_cli_core.models.failures import ModelError


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, "input length and `max_tokens` exceed context limit: 198000 + 32000", "context"),
        (400, "Input is too long for requested model.", "context"),
        (400, "This model's maximum prompt length is 131072", "context"),
        (429, "Request too large for gpt-5 on tokens per min (TPM): Limit 30000", "context"),
        (429, "Too many tokens, please wait before trying again.", "transient"),
        (429, "Rate limit reached for gpt-5 on tokens per min (TPM)", "transient"),
        (200, '{"code": "insufficient_quota"}', "quota"),
        (200, '{"type": "overloaded_error"}', "transient"),
        (403, "Your project has no access to this model", "access"),
        (404, "The model does not exist", "access"),
        (400, "Unknown parameter", "request"),
    ],
)
def test_a_response_is_classed_by_what_would_help(status, body, kind):
    assert ModelError.from_response(status, body).kind == kind


def test_an_error_event_in_a_stream_is_classed_by_its_body():
    class APIError(Exception):
        def __init__(self, code):
            self.body = {"code": code}

    kinds = [
        ModelError.from_exception(APIError(code)).kind
        for code in ("insufficient_quota", "context_length_exceeded", "server_error")
    ]

    assert kinds == ["quota", "context", "transient"]
