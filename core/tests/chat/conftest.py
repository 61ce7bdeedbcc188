import pytest


@pytest.fixture
def chat(machine):
    """Starts a chat, and returns once its prompt is drawn."""

    def start(*args, **launch):
        terminal = machine.terminal(*args, **launch)
        terminal.wait_for("›")
        return terminal

    return start


@pytest.fixture
def session_id(machine):
    return lambda: machine.run("sessions", "--output", "json").expect().json[0]["id"]
