"""fly"""


def add_arguments(parser): ...
