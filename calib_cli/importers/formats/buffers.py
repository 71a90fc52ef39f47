"""Bytes that live on disk and are addressed like memory, so that a file of any size fits."""

import bz2
import gzip
import io
import lzma
import mmap
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ...errors import InputError
from ...store.atomic import explain_write_failure
from ..limits import check_column_count, check_unpacked_size

_PIECE = 1 << 20
_IN_MEMORY = 4 << 20
_RESIDENT = 32 << 20  # of a mapped file that is being read through
_ALIGNMENT = 64
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"BZh91AY&SY": bz2.open,
}


class Spool:
    """Collects bytes, on disk once they are many. The nameless file goes when its last view does."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - closed by view()
        self.size = 0

    def write(self, data: Any) -> None:
        with explain_write_failure(f"a temporary file in {tempfile.gettempdir()} (TMPDIR)"):
            self.size += self._file.write(data)
            self._file.flush()

    def view(self) -> memoryview:
        """Everything written. This ends the spool."""
        with self._file:
            self._file.seek(0)
            return memoryview(self._file.read()) if self.size <= _IN_MEMORY else _mapped(self._file)

    def __del__(self) -> None:
        self._file.close()


class _Stream(io.RawIOBase):
    """`io.BytesIO` without its copy."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self._data))[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        piece = self._data[self._position : self._position + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        if self._position % _RESIDENT < len(piece):
            release_pages(self._data)
        return len(piece)


class _BoundedReader(io.BufferedReader):
    """Never reserves more than the data holds, whatever length a damaged header asks for."""

    def __init__(self, data: memoryview) -> None:
        super().__init__(_Stream(data))
        self._size = len(data)

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(None if size is None else min(size, self._size))


def stream(data: memoryview) -> IO[bytes]:
    return _BoundedReader(data)


def read_bytes(path: Path) -> memoryview:
    """The content of a file or pipe, decompressed if need be."""
    try:
        with path.open("rb") as file:
            large = path.is_file() and path.stat().st_size > _IN_MEMORY
            data = _mapped(file) if large else _spooled(file)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path and its permissions.") from error
    for magic, decompressing in _DECOMPRESSORS.items():
        if data[: len(magic)] == magic:
            with _explain_damage(), decompressing(stream(data)) as file:
                data = _spooled(file, packed=len(data))
            break
    if not data:
        raise InputError("the file is empty. Copy or save it again.")
    return data


def unzip(data: memoryview) -> dict[str, memoryview]:
    """The members of a zip archive. Even stored ones are copied, since that verifies their checksums."""
    spool, spans = Spool(), {}
    with _explain_damage(), zipfile.ZipFile(stream(data)) as archive:
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        check_column_count(len(members))
        check_unpacked_size(sum(member.file_size for member in members), len(data))
        for member in members:
            spool.write(bytes(-spool.size % _ALIGNMENT))
            start = spool.size
            with archive.open(member) as file:
                while piece := file.read(_PIECE):
                    spool.write(piece)
            spans[member.filename] = slice(start, spool.size)
    whole = spool.view()
    return {name: whole[span] for name, span in spans.items()}


def release_pages(array: Any) -> None:
    """Let the system drop what has been read of a mapped array, which otherwise counts as memory in use."""
    while (owner := getattr(array, "base", getattr(array, "obj", None))) is not None:
        array = owner
    if isinstance(array, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)


def _mapped(file: IO[bytes]) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _spooled(file: IO[bytes], packed: int | None = None) -> memoryview:
    spool = Spool()
    while piece := file.read(_PIECE):
        if packed is not None:
            check_unpacked_size(spool.size + len(piece), packed)
        spool.write(piece)
    return spool.view()


@contextmanager
def _explain_damage() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        EOFError,
        OSError,
        OverflowError,
        RuntimeError,  # encrypted, or compressed by an unknown method
        ValueError,
        lzma.LZMAError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"the archive is truncated or damaged ({str(error)[:200]}). Copy or save it again."
        ) from error
