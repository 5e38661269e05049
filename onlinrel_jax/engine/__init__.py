"""What a round means, for one run."""
