"""plan"""


def add_arguments(parser): ...
