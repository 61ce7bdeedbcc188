import gzip
import io
import threading

import pytest
from PIL import Image

from dex_agents_cli_core.paths import media_file
from dex_agents_cli_core.tools import web_fetch
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.web_markdown import to_markdown

ARTICLE = """<title>A  guide</title><style>p {color: red}</style><script>track()</script>
<nav><a href=/>Home</a></nav><h1>Install</h1><p>See <a href="../faq (1)">the FAQ</a>.
<p hidden>Unseen<p><img alt=Dot src="data:image/png;base64,AAAA">
<ol start=3><li>three<ul><li>inner</ul><li>four</ol>
<pre><code class=language-python>a_b = 2 * 3</code></pre>
<table><tr><th>K<th>V<tr><td>a<td>1</table><footer>Legal</footer>"""


def test_a_page_reads_as_markdown(caller, site):
    url = site.page("/docs/v1/guide", ARTICLE)
    assert caller.fetch(site.redirect("/old", url)).text == (
        f"URL: {url}\n\nTitle: A guide\n\n# Install\n\n"
        f"See [the FAQ]({site.url}/docs/faq%20%281%29).\n\n![Dot]()\n\n"
        "3. three\n   - inner\n4. four\n\n```python\na_b = 2 * 3\n```\n\n"
        "| K | V |\n| --- | --- |\n| a | 1 |"
    )


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<base href=/b/><a href=c>x</a>", "[x](http://a.test/b/c)"),
        ("<a href='http://['>x</a> <a href=javascript:go()>y</a> <a href>z</a>", "x y z"),
        ("<p>Menu</p><div aria-hidden=true><main>Story</main></div>", "Story"),
        ("<p>Story</p><main></main>", "Story"),
        ("<body hidden>Story", "Story"),
        ("<nav hidden role=navigation><nav>a</nav></nav>b", "b"),
        ("<p>x" * 3000, "\n\n".join("x" * 3000)),
        ("", ""),
        ("10<sup>6</sup> H<sub>2</sub>O", "10<sup>6</sup> H<sub>2</sub>O"),
        ("<details><summary>More</summary>inside</details>", "More\n\ninside"),
        ("<pre><div>one</div><div>  two</div></pre>", "```\none\n  two\n```"),
        (
            "<table><tr><th>A<th>B<tr><td rowspan=2>a<td>1|2<tr><td>3</table>",
            "| A | B |\n| --- | --- |\n| a | 1\\|2 |\n|  | 3 |",
        ),
    ],
    ids=range(12),
)
def test_untidy_html(html, expected):
    assert to_markdown(html, "http://a.test/") == expected


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("“é”".encode("cp1252"), "text/plain; charset=ISO-8859-1", "“é”"),
        ('<meta charset="Shift_JIS">日本語'.encode("sjis"), "text/html", "日本語"),
        ("é".encode("utf-16"), "text/plain; charset=latin1", "é"),
        ("é".encode(), "text/plain; charset=zlib", "é"),
        (b'{"a":  "<b>_"}', "application/problem+json", '{"a":  "<b>_"}'),
        (b"plain", "", "plain"),
        (b"", "text/plain", "The page has no text."),
    ],
)
def test_text_arrives_as_declared(caller, site, body, kind, expected):
    assert caller.fetch(site.page("/", body, kind)).text.partition("\n\n")[2] == expected


def test_an_image_is_stored(caller, site):
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    [image] = caller.fetch(site.page("/a.png", png.getvalue(), "image/png")).images
    assert media_file(image.sha256).read_bytes() == png.getvalue()
    with pytest.raises(ToolError, match="not a PNG"):
        caller.fetch(site.page("/b.png", "no", "image/png"))


def test_other_types_and_error_statuses_are_named(caller, site):
    pdf = caller.fetch(site.page("/a", b"%PDF", "application/pdf"))
    assert (pdf.status, "application/pdf (4 bytes)" in pdf.text) == ("failed", True)
    missing = caller.fetch(f"{site.url}/b")
    assert missing.status == "failed"
    assert missing.text.endswith("HTTP 404 Not Found\n\nNothing here.")


def test_a_long_page_is_cut(caller, site):
    text = caller.fetch(site.page("/", "<ol>" + "<li>an item of the list" * 200_000)).text
    assert "3000. an item" in text
    assert text.endswith("[Cut at 100,000 characters. The page goes on.]")


def test_nesting_has_a_limit(caller, site):
    assert caller.fetch(site.page("/", "<div>" * 500 + "deep")).text.endswith("deep")
    with pytest.raises(ToolError, match="nest more than 512 deep"):
        caller.fetch(site.page("/", "<div>" * 5000 + "deep"))


def test_compressed_bodies(caller, site):
    def fetch(body, encoding="gzip"):
        return caller.fetch(site.page("/", body, "text/plain", Content_Encoding=encoding))

    assert fetch(gzip.compress(b"hello")).text.endswith("hello")
    for arguments, message in [
        ([gzip.compress(bytes(11_000_000))], "limit of 10,000,000 bytes"),
        ([gzip.compress(b"hello")[:-9]], "ends early"),
        ([b"hello"], "Could not fetch"),
        ([b"hello", "gzip, gzip"], "unsupported encoding"),
    ]:
        with pytest.raises(ToolError, match=message):
            fetch(*arguments)


def test_an_endless_body_is_refused(caller, site):
    def endless(request):
        request.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.0 200 OK\n\n")
        while True:
            request.wfile.write(bytes(65536))

    site.pages["/"] = endless
    with pytest.raises(ToolError, match="limit of 10,000,000 bytes"):
        caller.fetch(site.url)


def test_a_silent_server_times_out(caller, site, monkeypatch):
    monkeypatch.setattr(web_fetch, "FETCH_SECONDS", 0.2)
    over = threading.Event()
    site.pages["/"] = lambda request: over.wait()
    with pytest.raises(ToolError, match=r"within 0\.2 s"):
        caller.fetch(site.url)
    over.set()


def test_failures_name_their_cause(caller, site, closed_port):
    for url, message in [
        (site.redirect("/loop", "/loop"), "more than 10 times"),
        (site.redirect("/ftp", "ftp://public.test/a"), "Only URLs that start with http"),
        (site.redirect("/bad", "http://[/"), "no valid host"),
        ("http://unknown.test/", "unknown.test was not found"),
        (f"http://127.0.0.1:{closed_port}/", f"Could not connect to 127.0.0.1:{closed_port}"),
    ]:
        with pytest.raises(ToolError, match=message):
            caller.fetch(url)
