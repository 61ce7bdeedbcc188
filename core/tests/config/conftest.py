import pytest

from dex_agents_cli_core.config.loading import load_config


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    home = tmp_path.resolve() / "config-home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def config_file(tmp_path):
    return tmp_path.resolve() / "agent.yaml"


@pytest.fixture
def load(config_file):
    def load(content, harness="builtin", **options):
        config_file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(config_file, harness, "default-model", **options)

    return load
