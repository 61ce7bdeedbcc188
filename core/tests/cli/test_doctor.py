import socket

from dex_agents_cli_testing.machine import free_port
from dex_agents_cli_testing.provider import Failure
from dex_agents_cli_testing.services import S3


def findings(machine, code, **env):
    run = machine.run("doctor", "--output", "json", env=env).expect(code)
    return {found["check"]: (found["status"], found["text"]) for found in run.json}


def test_a_working_set_up_passes_after_one_real_request(machine, provider):
    provider.script("OK")

    found = findings(machine, 0)

    assert {found[name][0] for name in ("configuration", "key", "model", "journal", "server")} == {
        "ok"
    }
    assert len(provider.requests) == 1


def test_each_fault_is_named_with_its_fix(machine):
    (machine.agents_home / "journal.db").write_text("not a database " * 100)
    with socket.create_server(("127.0.0.1", machine.web_port)):
        found = findings(machine, 1, OPENAI_API_KEY=None)

    assert found["key"] == ("problem", "Set OPENAI_API_KEY to use the model gpt-5.2.")
    assert found["journal"][0] == "problem" and "journal.db" in found["journal"][1]
    assert found["server"][0] == "warning" and "DEX_AGENTS_WEB_PORT" in found["server"][1]


def test_a_model_that_the_provider_lacks_is_a_problem(machine, provider):
    provider.script(Failure(404, "The model does not exist"))

    status, text = findings(machine, 1)["model"]

    assert status == "problem" and "The model does not exist" in text


def test_services_are_tried_only_where_they_are_configured(machine, provider):
    provider.always("OK")
    assert not findings(machine, 0).keys() & {"mcp", "media", "temporal"}
    closed = f"127.0.0.1:{free_port()}"
    machine.configure(
        mcp_servers={"gone": {"command": "/no/such/program"}},
        media={"store": "s3://bucket", "endpoint": f"http://{closed}"},
        dex={"server": f"postgresql://{closed}/db", "temporal": closed},
    )

    found = findings(machine, 1, AWS_MAX_ATTEMPTS="1", **S3.environment)

    assert [found[name][0] for name in ("mcp", "media", "temporal")] == ["warning"] * 3
    assert "/no/such/program" in found["mcp"][1] and closed in found["temporal"][1]
