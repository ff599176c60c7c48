"""Volcengine Kubernetes Engine and its container instances, VCI."""
