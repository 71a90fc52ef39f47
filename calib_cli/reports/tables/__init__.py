"""Tables for people: `model` says what one is, some modules build them, and the rest set them in type."""
