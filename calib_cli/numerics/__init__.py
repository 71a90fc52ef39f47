"""Blocked, threaded softmax kernels, and the convex solvers built on them."""
