"""evaluate"""


def add_arguments(parser): ...
