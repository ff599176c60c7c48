"""Looks a unit's volume and device claims up. It reads no node: the filters do the counting."""
