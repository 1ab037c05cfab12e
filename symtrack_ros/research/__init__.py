"""What only the papers' studies use. Nothing that trains a policy or flies one imports it."""
