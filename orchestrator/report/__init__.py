"""Words, formats, draws and writes the numbers of `orchestrator.evaluation`. Nothing here computes a statistic."""
