"""One call spec for any agent CLI: plan it, run it, and get one shape of result."""

from agent_call.agents import BUILTIN_AGENTS, adapter_for, cursor_adapter
from agent_call.call import call_agent, call_agent_sync
from agent_call.custom import custom_adapter, template_adapter
from agent_call.detect import AgentAvailability, detect_agents
from agent_call.parsing import ParsedOutput
from agent_call.plan import (
    TMP_TOKEN,
    Adapter,
    CapabilityNote,
    PlannedCall,
    ProjectFile,
    Support,
    TempFile,
    plan_call,
)
from agent_call.process import RawOutput
from agent_call.result import AgentResult, CallError
from agent_call.spec import (
    EFFORT_LEVELS,
    CallSpec,
    ContextSpec,
    EffortLevel,
    LimitsSpec,
    McpServer,
    McpSpec,
    OutputFormat,
    OutputSpec,
    PermissionMode,
    PermissionSpec,
    PluginSpec,
    SessionSpec,
    SpecError,
)
from dex_agents_cli_core.conversation_format import (
    CONVERSATION_SCHEMA,
    Conversation,
    ConversationMessage,
    Part,
    ReasoningPart,
    Role,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    assistant_text,
    tool_calls,
)
from dex_agents_cli_core.messages import Usage

__all__ = [
    "BUILTIN_AGENTS",
    "CONVERSATION_SCHEMA",
    "EFFORT_LEVELS",
    "TMP_TOKEN",
    "Adapter",
    "AgentAvailability",
    "AgentResult",
    "CallError",
    "CallSpec",
    "CapabilityNote",
    "ContextSpec",
    "Conversation",
    "ConversationMessage",
    "EffortLevel",
    "LimitsSpec",
    "McpServer",
    "McpSpec",
    "OutputFormat",
    "OutputSpec",
    "ParsedOutput",
    "Part",
    "PermissionMode",
    "PermissionSpec",
    "PlannedCall",
    "PluginSpec",
    "ProjectFile",
    "RawOutput",
    "ReasoningPart",
    "Role",
    "SessionSpec",
    "SpecError",
    "Support",
    "TempFile",
    "TextPart",
    "ToolCallPart",
    "ToolResultPart",
    "Usage",
    "adapter_for",
    "assistant_text",
    "call_agent",
    "call_agent_sync",
    "cursor_adapter",
    "custom_adapter",
    "detect_agents",
    "plan_call",
    "template_adapter",
    "tool_calls",
]
