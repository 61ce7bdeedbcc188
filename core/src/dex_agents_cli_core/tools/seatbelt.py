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
    access = "file-read-data file-read-xattr file-write* file-link"
    actions = dict.fromkeys((*rules.writable, rules.temporary), f"allow {access}")
    actions |= dict.fromkeys(rules.read_only, "deny file-write* file-link")
    actions |= dict.fromkeys(rules.hidden, f"deny {access}")
    # In sorted order a folder comes before what it holds, so the innermost rule wins.
    clauses = [(actions[path], "subpath", path) for path in sorted(actions)]
    unmovable = {*rules.writable, rules.temporary, *rules.pinned()}
    clauses += [("deny file-write-unlink", "literal", path) for path in sorted(unmovable)]
    profile, values = BASE_PROFILE, []
    for number, (action, match, path) in enumerate(clauses):
        profile += f'({action} ({match} (param "P{number}")))\n'
        values += ["-D", f"P{number}={path}"]
    return [SANDBOX_EXEC, "-p", profile, *values, "--"]
