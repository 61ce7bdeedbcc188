import json

import pytest
from acp import RequestError
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dex_agents_cli_core.acp.channel import LONGEST_LINE, decode_message
from dex_agents_cli_core.acp.content import fenced
from dex_agents_cli_core.acp.tool_calls import hunks
from dex_agents_cli_core.tools.diffs import unified_diff

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def request(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()


def test_garbage_gets_protocol_errors_and_a_first_run_asks_nothing(machine):
    machine.config_file.unlink()
    garbage = [b"hello", b"\xff\xfe", b"[" * 100_000, b"[1]", b"7", b"{}", b'{"id":1,"method":[]}']
    lines = [
        b"\xef\xbb\xbf" + request(1, "initialize", protocolVersion=99) + b"\r",
        b"",
        *garbage,
        b"x" * (LONGEST_LINE + 10),
        request(2, "session/dance"),
        request(3, "session/new", cwd=5),
        request(4, "session/new", cwd=str(machine.workspace), mcpServers=[]),
    ]

    finished = machine.run("acp", input=b"\n".join(lines)).expect()

    assert finished.stderr == ""
    responses = [message for message in finished.json_lines if "id" in message]
    codes = [message["error"]["code"] for message in responses if message["id"] is None]
    assert codes == [-32700] * 3 + [-32600] * 5
    by_id = {message["id"]: message for message in responses}
    assert by_id[1]["result"]["protocolVersion"] == 1
    assert [by_id[n]["error"]["code"] for n in (2, 3)] == [-32601, -32602]
    assert by_id[4]["result"]["sessionId"].startswith("example-")
    assert not machine.config_file.exists()


def test_what_a_library_prints_stays_off_standard_output(machine):
    noise = "import sys; sys.addaudithook(lambda e, _: e == 'sqlite3.connect' and print('noise'))"
    hook = machine.file("site/sitecustomize.py", noise)
    listing = request(1, "session/list")
    finished = machine.run("acp", input=listing, env={"PYTHONPATH": str(hook.parent)}).expect()
    assert finished.json["result"] == {"sessions": []}
    assert "noise" in finished.stderr


def test_set_up_mistakes_name_their_cause(new_editor, machine, target):
    assert "takes no --workspace" in machine.run("acp", "-w", ".").expect(2).stderr
    editor = new_editor(env=dict.fromkeys(target.key_variables))
    machine.configure(modle="x")
    with pytest.raises(RequestError, match="modle"):
        editor.new()
    machine.configure(modle=None)
    editor.new()
    with pytest.raises(RequestError, match=f"Set {target.key_variable}"):
        editor.ask("Hello.")


@quick
@given(
    st.binary()
    | st.dictionaries(
        st.sampled_from(["id", "method", "result", "error"]),
        st.none() | st.integers() | st.text(max_size=2) | st.lists(st.none()),
    ).map(lambda d: json.dumps(d).encode())
)
def test_a_line_is_a_message_or_a_protocol_error(line):
    try:
        message = decode_message(line)
    except RequestError:
        return
    assert isinstance(message.get("method"), str) or "id" in message


LINES = st.lists(
    st.sampled_from(["a", "b", "", "-x", "+y", "@@ -1,1 +1,1 @@", "\\ z"]), max_size=30
)


@quick
@given(LINES.map("\n".join), LINES.map("\n".join))
def test_hunks_turn_the_old_file_into_the_new(before, after):
    text = before
    for line, old, new in hunks(unified_diff("f", before.encode(), after.encode())):
        start = len("".join(text.splitlines(keepends=True)[: line - 1]))
        assert text[start:].startswith(old)
        text = text[:start] + new + text[start + len(old) :]
    assert text == after


@quick
@given(st.text("`~\n a<[!"))
def test_nothing_breaks_out_of_a_code_block(text):
    (block,) = MarkdownIt().parse(fenced(text))
    assert block.content == text.removesuffix("\n") + "\n"
