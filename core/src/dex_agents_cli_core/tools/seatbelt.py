"""The sandbox on macOS."""

from dex_agents_cli_core.tools.sandbox_rules import Rules

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
# Whatever is not allowed is denied, the network and Unix sockets included. Later rules win.
BASE_PROFILE = """(version 1)
(deny default)
(allow process-exec process-fork file-read* file-map-executable sysctl-read)
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd"))
"""


def seatbelt(rules: Rules) -> list[str]:
    """The start of the argv. Paths travel as parameters, so none is ever read as a rule."""
    unreadable = "deny file-read-data file-read-xattr file-write* file-link"
    around_workspace = {path for path in rules.hidden if rules.workspace.startswith(f"{path}/")}
    clauses = [
        *((unreadable, "subpath", path) for path in around_workspace),
        ("allow file-read-data file-read-xattr file-write* file-link", "subpath", rules.workspace),
        *((unreadable, "subpath", path) for path in rules.hidden - around_workspace),
        *(("deny file-write* file-link", "subpath", path) for path in rules.read_only),
        *(
            ("deny file-write-unlink", "literal", path)
            for path in (rules.workspace, *rules.pinned())
        ),
        ("allow file-read-data file-read-xattr file-write* file-link", "subpath", rules.temporary),
        ("deny file-write-unlink", "literal", rules.temporary),
    ]
    profile, values = BASE_PROFILE, []
    for number, (action, match, path) in enumerate(clauses):
        profile += f'({action} ({match} (param "P{number}")))\n'
        values += ["-D", f"P{number}={path}"]
    return [SANDBOX_EXEC, "-p", profile, *values, "--"]
