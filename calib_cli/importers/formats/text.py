"""Lines of text, in whatever encoding an editor or spreadsheet chose."""

import codecs
import io
import re
from collections.abc import Iterator

from ...errors import InputError
from ..limits import MAX_LINE
from .buffers import stream

_MARKS = {  # UTF-32 first, since its mark starts with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_HEAD = 4096
_PIECE = 1 << 20
_PADDING = "\ufeff\x1a"  # a second byte-order mark, and DOS's end of file


class Text:
    def __init__(self, data: memoryview) -> None:
        self._data = data
        self.encoding = _encoding(data)
        self.head = bytes(data[:_HEAD]).decode(self.encoding, errors="replace").lstrip(_PADDING)

    @property
    def is_binary(self) -> bool:
        return len(_CONTROL.findall(self.head)) > len(self.head) // 100  # free text can hold a stray one

    @property
    def remarks(self) -> list[str]:
        return ["not UTF-8, so read as Windows-1252"] if self.encoding == "cp1252" else []

    def lines(self) -> Iterator[str]:
        """Each line, ending in a newline whatever it ended in."""
        with io.TextIOWrapper(stream(self._data), self.encoding) as file:
            count = 0
            try:
                while line := file.readline(MAX_LINE + 1):
                    count += 1
                    if len(line) > MAX_LINE:
                        raise InputError(
                            f"line {count} is longer than the limit of {MAX_LINE:,} characters. "
                            "Write one example a line, or save an .npy file."
                        )
                    yield line.strip(_PADDING)
            except UnicodeError as error:
                raise InputError(
                    f"the text is damaged at or after line {count + 1}, or is not {self.encoding}. "
                    "Save it as UTF-8."
                ) from error


def _encoding(data: memoryview) -> str:
    head = bytes(data[:_HEAD])
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > 0.4 * len(head):
        return "utf-16-be" if even > odd else "utf-16-le"
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), _PIECE):
            decoder.decode(data[start : start + _PIECE], final=start + _PIECE >= len(data))
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
