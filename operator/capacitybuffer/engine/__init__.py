"""The rules: pure computation over a snapshot, shared by `run`, `plan` and `explain`."""
