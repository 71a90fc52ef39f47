"""Keeping users' text as text in each output format."""


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe marks it as text."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text
