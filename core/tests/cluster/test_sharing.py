"""Sessions and images that move between machines."""

import io

import pytest
from PIL import Image

from dex_agents_cli_testing.machine import free_port
from dex_agents_cli_testing.services import S3
from dex_agents_cli_testing.team import Team


@pytest.fixture
def picture(machine):
    data = io.BytesIO()
    Image.new("RGB", (40, 30), "teal").save(data, "PNG")
    return machine.file("picture.png", data.getvalue())


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()


def store_in(machine, bucket, endpoint):
    machine.env |= S3.environment | {"AWS_MAX_ATTEMPTS": "1"}
    machine.configure(media={"store": f"s3://{bucket}/team/", "endpoint": endpoint})
    return machine


def test_a_session_with_an_image_continues_from_another_home(
    team, s3, bucket, machine, new_machine, provider, picture
):
    provider.script("Teal.", "Still teal.")
    session = store_in(machine, bucket, s3.endpoint).ask("Colour?", "--image", picture)["sessionId"]
    picture.unlink()
    other = store_in(team.join(new_machine()), bucket, s3.endpoint)

    assert other.ask("And now?", "--resume", session)["text"] == "Still teal."

    first, second = provider.requests
    assert len(first.images) == 1
    assert second.images == first.images
    [fetched] = (other.agents_home / "media" / "sha256").iterdir()
    assert fetched.stat().st_mode & 0o777 == 0o600
    [stored] = s3.client().list_objects_v2(Bucket=bucket)["Contents"]
    assert stored["Key"] == f"team/sha256/{fetched.name}"


def test_an_image_that_is_out_of_reach_fails_the_turn_and_one_that_is_gone_does_not(
    team, s3, bucket, machine, new_machine, provider, picture
):
    provider.always("Fine.")
    session = store_in(machine, bucket, s3.endpoint).ask("Colour?", "--image", picture)["sessionId"]
    other = store_in(team.join(new_machine()), bucket, f"http://127.0.0.1:{free_port()}")
    assert "media store" in other.ask("Again?", "--resume", session, code=1)["error"]
    assert len(provider.requests) == 1

    store_in(other, elsewhere := s3.new_bucket(), s3.endpoint)
    other.ask("Gone?", "--resume", session)
    [stored] = s3.client().list_objects_v2(Bucket=bucket)["Contents"]
    s3.client().put_object(Bucket=elsewhere, Key=stored["Key"], Body=b"x" * stored["Size"])
    other.ask("Altered?", "--resume", session)

    assert [len(request.images) for request in provider.requests] == [1, 0, 0]


def test_an_image_that_cannot_be_stored_is_not_sent(s3, bucket, machine, provider, picture):
    def refusal(**launch):
        run = machine.run("-p", "Colour?", "--image", picture, **launch).expect(1)
        [line] = run.stderr.splitlines()
        return line

    store_in(machine, bucket, s3.endpoint)
    assert "SignatureDoesNotMatch" in refusal(env={"AWS_SECRET_ACCESS_KEY": "another-dummy"})
    assert "credentials" in refusal(env={"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None})
    assert not provider.requests


def test_commands_get_neither_the_stores_nor_the_collectors_secret(machine, provider, target):
    store_in(machine, "bucket", f"http://127.0.0.1:{free_port()}")
    machine.env["OTEL_EXPORTER_OTLP_HEADERS"] = "authorization=collector-secret"
    provider.script(target.shell("env"), "Seen.")

    machine.ask("Go.", "--permissions", "bypass")

    shown = provider.requests[-1].results[0].text
    assert "PATH=" in shown
    assert "AWS_SECRET_ACCESS_KEY" not in shown and "collector-secret" not in shown


def test_a_pool_is_sent_no_image_that_it_could_not_read(team, machine, picture):
    run = machine.run("-p", "Colour?", "--image", picture, "--detach").expect(2)
    assert "media.store" in run.stderr


def test_a_missing_s3_library_stops_the_command_at_once(machine, without):
    store_in(machine, "bucket", f"http://127.0.0.1:{free_port()}")
    assert "boto3" in machine.run("-p", "Hello.", env=without("boto3")).expect(2).stderr


def test_copied_sessions_continue_in_the_pool_with_their_images(
    postgres_address, s3, bucket, machine, new_machine, provider, picture
):
    provider.always("Teal.")
    session = machine.ask("Colour?", "--image", picture)["sessionId"]
    private = machine.ask("Private.", "-w", machine.file("other/file").parent)["sessionId"]
    original = machine.entries(session)
    team = Team(store_in(machine, bucket, s3.endpoint), postgres_address)

    assert machine.run("sessions", "copy").expect().stdout == f"{session}: copied\n"

    assert team.entries()[session][:-1] == original
    store_in(team.join(new_machine()), bucket, s3.endpoint).ask("Now?", "--resume", session)
    assert len(provider.requests[-1].images) == 1
    again = machine.run("sessions", "copy", "--all", "--output", "json").expect().json
    assert again == {session: "copied before", private: "copied"}


def test_an_unfinished_turn_goes_on_only_in_the_copy(postgres_address, machine, provider, target):
    provider.rounds(target.shell("echo ran >> marks"), "Done.")
    session = machine.ask("Go.", code=3)["sessionId"]
    machine.run("sessions", "approve", session).expect()
    machine.configure(dex={"server": postgres_address})

    machine.run("sessions", "copy", session[-6:]).expect()

    assert machine.run("sessions", "copy").expect().stdout == f"{session}: copied before\n"
    machine.run("--resume", session).expect()
    machine.configure(dex=None)
    machine.run("--resume", session).expect()
    assert (machine.workspace / "marks").read_text() == "ran\n"


def test_copy_refuses_what_it_cannot_do(
    postgres_address, machine, provider, target, gate, new_machine
):
    provider.script("Here.", "There.", target.shell(gate.command))
    machine.ask("Here.", "--session-id", "same")
    assert "dex.server" in machine.run("sessions", "copy").expect(2).stderr
    Team(other := new_machine(), postgres_address)
    other.ask("There.", "--session-id", "same")
    machine.spawn("-p", "Go.", "--session-id", "busy", "--permissions", "bypass")
    gate.wait()
    machine.configure(dex={"server": postgres_address})

    assert "no session none" in machine.run("sessions", "copy", "none").expect(2).stderr
    outcomes = machine.run("sessions", "copy", "--output", "json").expect(1).json
    assert "has this id" in outcomes["same"]
    assert "using it" in outcomes["busy"]
    assert machine.events("same", "message")[0]["text"] == "There."
