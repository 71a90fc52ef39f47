"""Stage one of calib: train a class-incremental model and record its outputs in every state.

Importing this package is cheap. The base types for plugins live in `learners`, `datasets` and
`networks`, and only the first and the last of those need torch.
"""
