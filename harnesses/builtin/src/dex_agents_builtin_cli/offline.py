"""LiteLLM, imported so that it fetches nothing, reads no .env file and prints nothing."""

import logging
import os
import sys
import warnings

os.environ.update(
    LITELLM_MODE="PRODUCTION",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    # Sends OpenAI requests through the same HTTP handler as other providers', which can be ours.
    EXPERIMENTAL_OPENAI_BASE_LLM_HTTP_HANDLER="True",
)

import litellm
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from litellm.responses.bridge_check import responses_api_bridge_check

__all__ = ["AsyncHTTPHandler", "litellm", "responses_api_bridge_check"]

# Its own handler writes to the terminal.
logging.getLogger("LiteLLM").handlers.clear()
# Its own types make pydantic warn as they are first used.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydantic\.")
litellm.suppress_debug_info = True
litellm.disable_hf_tokenizer_download = True
# Usage is the provider's count or nothing; an estimate would pass for a count.
litellm.disable_token_counter = True
# By default a hundred equal chunks in a row, as in a table of zeros, fail the reply.
litellm.REPEATED_STREAMING_CHUNK_LIMIT = sys.maxsize  # type: ignore[attr-defined]
