"""Group actions on the tracking problem, and the reductions they give."""
