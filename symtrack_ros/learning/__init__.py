"""Training by gradients through the simulator. The only package that imports JAX."""
