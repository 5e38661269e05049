"""OnLinRel's Figure 2 and theory, and the published experiments that we reproduce."""
