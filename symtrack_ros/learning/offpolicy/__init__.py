"""Learning from a replay buffer: SAC, with time-symmetric data augmentation (TSDA)."""
