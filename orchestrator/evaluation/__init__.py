"""From predictions to numbers. Nothing here words, formats or draws them: that is `orchestrator.report`."""
