"""Markdown and wrapping, with no terminal."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dex_agents_cli_core.chat import stream
from dex_agents_cli_core.chat.cards import OutputTail, diff_card
from dex_agents_cli_core.chat.lines import cells, plain, wrap
from dex_agents_cli_core.chat.markdown import parse, render
from dex_agents_cli_core.chat.stream import MarkdownStream
from dex_agents_cli_core.text import printable
from dex_agents_cli_core.tools.diffs import unified_diff

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)

BLOCKS = [
    "# Title",
    "A **short** paragraph with `code`.",
    "word " * 120 + "end",
    "中文句子，没有空格。" * 30,
    "\n".join(f"- item {n}\n  - inner" for n in range(8)),
    "1. one\n\n1. two\n\n1. three",
    '```python\ntext = """\n' + "inside\n\n" * 9 + '"""\n```',
    "| a | b |\n|---|---|\n" + "\n".join(f"| {'x' * n} | {n} |" for n in range(12)),
    "> quoted\n> twice",
    "---",
]
NOISE = st.lists(
    st.sampled_from([*"*_`#>|-[]()<& \n\r\t\x1b\u202e中a1.", "```", "\n\n", "&#x202e;", "&#13;"])
).map("".join)


def texts(lines):
    return [plain(line).rstrip() for line in lines]


def shown(markdown, width=40):
    return texts(render(parse(markdown), width))


def streamed(markdown, step, width=40):
    answer, lines = MarkdownStream(), []
    for start in range(0, len(markdown), step):
        answer.feed(markdown[start : start + step])
        lines += answer.advance(width)
        assert len(answer.preview(width)) <= stream.PREVIEW_LINES
    return texts(lines + answer.finish(width, markdown))


@quick
@given(st.lists(st.sampled_from(BLOCKS), max_size=4), st.integers(7, 200), st.booleans())
def test_streaming_prints_what_the_whole_text_would(blocks, step, crlf):
    markdown = "\n\n".join(blocks).replace("\n", "\r\n" if crlf else "\n")
    assert streamed(markdown, step) == shown(markdown)


@quick
@given(NOISE, st.integers(1, 9), st.integers(8, 40))
def test_any_text_streams_as_printable_lines(markdown, step, width):
    for line in streamed(markdown, step, width):
        assert printable(line) == line and "\n" not in line


@quick
@given(st.text("ab 中，\n", max_size=200), st.integers(2, 30))
def test_wrapping_fits_the_width_and_loses_only_spaces(text, width):
    lines = [plain(line) for line in wrap([("", text)], width)]
    assert all(cells(line) <= width for line in lines)
    assert "".join("".join(lines).split()) == "".join(text.split())


@pytest.mark.parametrize(
    "unit", ["A paragraph.\n\n", "word ", "- item\n", "| a | b |\n|-|-|\n", "    code\n"]
)
def test_the_text_parsed_grows_in_step_with_the_answer(unit, monkeypatch):
    sizes = []
    monkeypatch.setattr(stream, "parse", lambda text: sizes.append(len(text)) or parse(text))

    def parsed(size):
        sizes.clear()
        streamed(unit * (size // len(unit)), 500, width=80)
        return sum(sizes)

    assert parsed(18_000) < 3 * parsed(9_000)


def test_the_finished_reply_wins_over_streamed_text_with_a_gap():
    answer = MarkdownStream()
    answer.feed("One.\n\nThree.\n\nFour.\n")
    answer.advance(40)
    rest = texts(answer.finish(40, "One.\n\nTwo.\n\nThree.\n\nFour.\n"))
    assert list(filter(None, rest))[-3:] == ["Two.", "Three.", "Four."]


def test_markup_that_a_browser_would_hide_is_shown():
    lines = shown("List<T> <!-- note --> [here](http://a.test)\n\n[1]: http://b.test", width=80)
    assert lines == ["List<T> <!-- note --> here (http://a.test)", "", "[1]: http://b.test"]


@pytest.mark.parametrize("markdown", ["*a " * 600 + "end" + " a*" * 600, "> " * 90 + "end"])
def test_deep_nesting_still_shows_its_text(markdown):
    assert "end" in "".join(shown(markdown)).replace("│ ", "")


def test_a_table_wraps_its_cells_and_then_becomes_records():
    table = "| name | size |\n|---|--:|\n| a rather long name | 1 |"
    assert shown(table, 20)[2:] == ["a rather long │    1", "name          │"]
    assert shown(table, 14) == ["name: a rather", "long name", "size: 1"]


def test_a_diff_keeps_lines_that_look_like_its_headers():
    diff = unified_diff("q.sql", b"-- old\nsame\n", b"++ new\nsame\n")
    assert [" ".join(line.split()) for line in texts(diff_card(diff, 40))] == [
        "q.sql",
        "1 - -- old",
        "1 + ++ new",
        "2 same",
    ]


def test_the_tail_counts_what_it_leaves_out_and_shows_a_bar_once():
    tail = OutputTail()
    for piece in ["\n".join(map(str, range(20))), "\n10%\r", "\x1b[32m99%\x1b[0m\n"]:
        tail.add(piece)
    lines = [line.strip() for line in texts(tail.lines(40))]
    assert lines == ["… 17 earlier lines", "17", "18", "19", "99%"]


@pytest.mark.parametrize("symbol", ["🇫🇷", "👍🏽", "漢"])
def test_a_symbol_of_several_characters_is_two_cells_wide(symbol):
    assert cells(symbol) == 2


def test_marks_in_unquoted_code_stay():
    text = "Use __init__.py, 2*3*4 and 2**3**4, **not** *this* or __all of that__"
    lines = MarkdownStream("").finish(100, text)
    assert plain(lines[0]) == "Use __init__.py, 2*3*4 and 2**3**4, not this or all of that"
