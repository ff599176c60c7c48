"""What the cluster should hold for an outcome: the status and the managed PodTemplate."""
