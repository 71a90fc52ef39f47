"""Whether blend and auto keep their promise, and how they compare with the field. See README.md."""
