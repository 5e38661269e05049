"""The protocols that policies and environments follow, and the tools they share."""
