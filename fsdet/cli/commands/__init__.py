"""A file for each command: its docstring is its help, `add_arguments` its flags, `run` its work.

Imports are inside `run`: neither `--help` nor a command without a model may wait for PyTorch.
"""
