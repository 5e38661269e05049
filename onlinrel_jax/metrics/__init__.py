"""All that a simulation records."""
