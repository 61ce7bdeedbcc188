"""The limits on a turn's model calls, which its subagents and summaries share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dex_agents_cli_core.config.model import Config
from dex_agents_cli_core.session.conversation import Conversation
from dex_agents_cli_core.session.events import TurnOptions
from dex_agents_cli_core.session.failure import TurnFailure
from dex_agents_cli_core.session.state import Spending

MOST_MALFORMED_ROUNDS = 5


@dataclass
class Budget:
    spent: Spending
    options: TurnOptions
    config: Config
    _under_way: int = field(default=0, init=False)

    @contextmanager
    def one_call(self, conversation: Conversation) -> Iterator[None]:
        """Raises TurnFailure if there may be no more."""
        if problem := self._problem(conversation):
            raise TurnFailure(problem)
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    def _problem(self, conversation: Conversation) -> str | None:
        flag, dollars = self.options.max_model_calls, self.options.max_cost_usd
        most_calls = flag or self.config.limits.model_calls_per_turn
        if self.spent.model_calls + self._under_way >= most_calls:
            setting = "--max-turns" if flag else "limits.model_calls_per_turn"
            return f"The turn reached its limit of {most_calls} model calls ({setting})."
        if conversation.malformed_rounds >= MOST_MALFORMED_ROUNDS:
            return (
                f"The model made only invalid tool calls, {MOST_MALFORMED_ROUNDS} times in a row."
            )
        if dollars is None:
            return None
        if self.spent.cost_usd is None:
            return f"{self.config.model} has no known price, so no budget can be kept."
        if self.spent.cost_usd >= dollars:
            return f"The turn reached its budget of ${dollars:g} (--max-cost)."
        return None
