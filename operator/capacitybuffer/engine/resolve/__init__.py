"""From a buffer to its unit: references, workload kinds, and admission."""
