"""Training: the multirotor recipe, and in `mdp` the tracking MDP. No other package imports JAX."""
