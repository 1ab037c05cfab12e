"""Accuracy and speed beside the peers. Run `python -m bench --help` from the checkout."""
