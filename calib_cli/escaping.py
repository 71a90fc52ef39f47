"""Keeping users' text as text in each output format."""

import csv
import html
import json
import re
import unicodedata
from collections.abc import Iterable
from types import SimpleNamespace

from .notices import printable

_GREEK = (
    "αalpha βbeta γgamma δdelta εvarepsilon ϵepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu µmu νnu ξxi "  # noqa: RUF001
    "πpi ρrho σsigma τtau υupsilon φvarphi ϕphi χchi ψpsi ωomega "  # noqa: RUF001
    "ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΦPhi ΨPsi ΩOmega"
)
_SIGNS = "±pm ≤leq ≥geq ≠neq ≈approx ×times ·cdot ∞infty ↑uparrow ↓downarrow →rightarrow ℓell …ldots"  # noqa: RUF001
_LATEX = {
    **{character: "\\" + character for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after \\ they would be its arguments
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{entry[0]: f"$\\{entry[1:]}$" for entry in f"{_GREEK} {_SIGNS}".split()},
    "\u2013": r"\textendash{}",
    "\u2014": r"\textemdash{}",
    "\u2212": "$-$",
    "\u00a0": "~",
    "\u2018": "{`}",
    "\u2019": "{'}",
    "\u201c": "{``}",
    "\u201d": "{''}",
    "\u00b2": "$^2$",
    "†": r"$^\dagger$",
    **dict(zip("ßøØæÆłŁ", (rf"\{name}{{}}" for name in ("ss", "o", "O", "ae", "AE", "l", "L")), strict=True)),
}
_LATEX_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
# It returns each line, and quotes a carriage return only if its line ending has one.
_WRITER = csv.writer(SimpleNamespace(write=str), lineterminator="\r\n")


def html_text(text: object) -> str:
    return html.escape(printable(text))


def markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|$~#]", r"\\\g<0>", printable(text))
    return html.escape(escaped, quote=False)


def latex_text(text: str) -> str:
    """ASCII that plain pdflatex can set. A character that it has no glyph for becomes its code point."""
    return re.sub(r"-(?=-)", "-{}", "".join(map(_latex_character, printable(text))))


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, accent = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _LATEX_ACCENTS:
        return rf"\{_LATEX_ACCENTS[accent]}{{{letter}}}"
    return f"(U+{ord(character):04X})"


def csv_line(values: Iterable[object], *, terminal: bool = False) -> str:
    """Lists and mappings become JSON. Control characters are spelt out only for a `terminal`."""
    flat = (
        as_json(value, ensure_ascii=False) if isinstance(value, list | dict) else value for value in values
    )
    cells = [_as_text(value, terminal) if isinstance(value, str) else value for value in flat]
    return str(_WRITER.writerow(cells)).removesuffix("\r\n") + "\n"


def _as_text(text: str, terminal: bool) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe marks it as text."""
    marked = f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text
    return printable(marked) if terminal else marked


def as_json(value: object, *, ensure_ascii: bool = True) -> str:
    """Dates and decimals become text, and what JSON has no number for becomes null."""
    try:
        return json.dumps(value, default=str, allow_nan=False, ensure_ascii=ensure_ascii)
    except ValueError:
        lenient = json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)
        return json.dumps(lenient, ensure_ascii=ensure_ascii)
