"""How policies choose, from what a learner believes."""
