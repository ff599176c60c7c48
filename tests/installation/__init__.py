"""Tests that each need a control plane of their own: whole installs, and servers with other features."""
