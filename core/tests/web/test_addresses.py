import asyncio
import datetime
import ssl
from contextlib import suppress
from ipaddress import ip_address

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from dex_agents_cli_core.tools import web_download
from dex_agents_cli_core.tools.base import ToolError
from dex_agents_cli_core.tools.web_addresses import Target, is_public, parse_url
from dex_agents_cli_core.tools.web_fetch import propose_fetch
from dex_agents_cli_core.tools.web_gate import Gate

NOT_PUBLIC = """0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.16.0.1 192.0.0.192 192.168.1.1
198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1
64:ff9b:1::1 2002:a00:1:: 2001::1 fc00::1 fe80::1 fec0::1 ff0e::1"""
PUBLIC = "1.2.3.4 172.32.0.1 2600::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4"


def test_classifying_addresses():
    addresses = f"{NOT_PUBLIC} {PUBLIC}".split()
    assert [text for text in addresses if is_public(ip_address(text))] == PUBLIC.split()


@pytest.mark.parametrize(
    "host",
    [
        "127.1",
        "2130706433",
        "0x7f.1",
        "017700000001",
        "127.0.0.1.",
        "[::1]",
        "[::ffff:7f00:1]",
        "LocalHost.",
        "a.localhost",
        "public.test@127.0.0.1",
        "mixed.test",
    ],
)
def test_every_spelling_of_loopback_asks(caller, resolver, host):
    resolver.answers["mixed.test"] = ["public 127.0.0.1"]
    proposal = asyncio.run(propose_fetch(caller.context, f"http://{host}/"))
    assert "is a private address" in proposal.caution


@pytest.mark.parametrize(
    "url",
    [
        r"file:///a",
        r"data:,a",
        r"a.test",
        r"http://",
        r"http://a:0",
        r"http://a:99999",
        r"http://a\@b",
        r"http://%61",
    ],
)
def test_other_urls_are_refused(url):
    with pytest.raises(ToolError):
        parse_url(url)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"a1.:/@[]%\\ \n\0é\ud800-", "xn--", "0x", "::"])).map("".join))
def test_any_url_is_refused_or_has_a_stable_target(rest):
    with suppress(ToolError):
        target = Target.of(parse_url(f"http://{rest}"))
        assert Target.of(parse_url(f"http://{target}")) == target


def test_an_approval_covers_one_host_and_port(caller, new_site):
    private = new_site()
    inside = private.page("/", "secret")
    for first in (new_site("public.test"), new_site()):
        with pytest.raises(ToolError, match=f"led to {inside}, .* fetch that URL directly"):
            caller.fetch(first.redirect("/", inside))
    assert private.connections == 0
    assert caller.fetch(inside).text.endswith("secret")


def test_a_name_that_turns_private_is_not_reached(caller, resolver, new_site):
    site = new_site("turns.test")
    url = site.page("/", "hello", "text/plain")
    resolver.answers["turns.test"] = ["public", "127.0.0.1"]
    with pytest.raises(ToolError, match="is a private address"):
        caller.fetch(url)
    assert site.connections == 0

    resolver.answers["turns.test"], resolver.asked = ["public"], []
    assert caller.fetch(url).text.endswith("hello")
    assert len(resolver.asked) == 2, "once to propose, and once to check and connect"
    assert site.requests[0].headers["Host"] == site.place
    assert "Proxy-Authorization" not in site.requests[0].headers


def test_the_gate_serves_nobody_else(site):
    async def ask():
        async with (
            Gate([Target("127.0.0.1", site.server_port)]) as gate,
            httpx.AsyncClient(proxy=gate.url, trust_env=False) as client,
        ):
            return (await client.get(site.url)).status_code

    assert (asyncio.run(ask()), site.connections) == (407, 0)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=public.test"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.DNSName("public.test")])
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem, file = serialization.Encoding.PEM, tmp_path / "site.pem"
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(secret + certificate.public_bytes(pem))
    trust = ssl.create_default_context(cafile=file)
    monkeypatch.setattr(web_download, "_trusted_certificates", lambda: trust)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


def test_https_checks_the_name(caller, new_site, tls):
    url = new_site("public.test", tls).page("/", "hello", "text/plain")
    assert caller.fetch(url).text.endswith("hello")
    with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
        caller.fetch(url.replace("public.test", "localhost"))


def test_a_configured_proxy(caller, new_site, tls, monkeypatch):
    proxy, private, secure = new_site(), new_site(), new_site("public.test", tls)
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://a:b@{proxy.place}")
    proxy.page("http://public.test/a", "by proxy", "text/plain")
    assert caller.fetch("http://public.test/a").text.endswith("by proxy")
    with pytest.raises(ToolError, match=r"proxy refused to connect to public\.test:\d+: 404"):
        caller.fetch(secure.url)

    def tunnel(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        secure.finish_request(tls.wrap_socket(request.connection, server_side=True), ("", 0))

    proxy.pages[secure.place] = tunnel
    assert caller.fetch(secure.page("/", "tunnelled", "text/plain")).text.endswith("tunnelled")
    assert [r.headers["Proxy-Authorization"] for r in proxy.requests] == ["Basic YTpi"] * 3

    assert caller.fetch(private.page("/", "direct", "text/plain")).text.endswith("direct")
    assert "only the proxy" in asyncio.run(propose_fetch(caller.context, "http://in.test")).caution
    monkeypatch.setenv("NO_PROXY", "public.test")
    assert caller.fetch(secure.url).status == "succeeded"
    assert len(proxy.requests) == 3
