"""Each sibling module with a `rows(quick)` function is a subject of `dex-agents-benchmark`."""
