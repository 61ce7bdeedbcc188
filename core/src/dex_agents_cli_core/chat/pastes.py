"""A long paste stands in the draft as a short name."""

import re

LONGEST_INLINE_PASTE = 5000

_NAME = r"\[paste \d+: [\d,]+ characters\]"


class Pastes:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def collapsed(self, text: str) -> str:
        if len(text) <= LONGEST_INLINE_PASTE:
            return text
        name = f"[paste {len(self._texts) + 1}: {len(text):,} characters]"
        self._texts[name] = text
        return name

    def expanded(self, draft: str) -> str:
        return re.sub(_NAME, lambda found: self._texts.get(found[0], found[0]), draft)

    def name_ending(self, text: str) -> str:
        return next((name for name in self._texts if text.endswith(name)), "")

    def damaged_in(self, draft: str) -> str:
        """A name of which the draft holds only a part, so that its paste would be lost."""
        rest = re.sub(_NAME, lambda found: "" if found[0] in self._texts else found[0], draft)
        parts = ((name, part) for name in self._texts for part in (*name.split(": "), name[1:-1]))
        return next((name for name, part in parts if part in rest), "")
