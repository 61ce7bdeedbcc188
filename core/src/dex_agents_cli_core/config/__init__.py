"""The configuration file and the session settings that narrow it."""
