"""Plots: `numbers` computes what they show, and the other modules draw it."""
