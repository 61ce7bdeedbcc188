"""The shared core of the dex-agents commands. Harnesses import `harness` and nothing else."""
