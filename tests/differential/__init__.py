"""Random small clusters, and an oracle for them that shares no code with the engine."""
