"""What a study will cost on this machine, and the largest study that a given time allows."""
