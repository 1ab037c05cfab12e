"""Which nodes run, and with what: described once for the launch files and for `symtrack fly`.

Building a graph checks every input, so bad input gets one message before any node starts.
"""
