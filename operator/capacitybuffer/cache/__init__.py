"""The cluster as last seen, with its indexes. Watches and files fill it, and the engine reads it."""
