"""What runs on the vehicle: estimator, control laws and the policy file."""
