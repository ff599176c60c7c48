"""Holding room with placeholder Pods: which of them count, where the missing ones go, and the next step there."""
