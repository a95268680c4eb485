"""Reading text as people save it, and writing files so that none is ever half there."""

import codecs
import itertools
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from perfmodel._errors import InputError

MAX_FILE_BYTES = 2**30
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers", ".csv", ".tsv")


def read_bytes(path: Path, most_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Reads once, so that the file may be a pipe."""
    try:
        with path.open("rb") as stream:
            too_large = os.fstat(stream.fileno()).st_size > most_bytes
            data = b"" if too_large else stream.read(most_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {_cause(error)}") from None
    if too_large or len(data) > most_bytes:
        raise InputError(f"{path} is over the limit of {most_bytes >> 20} MiB")
    return data


def read_text(path: Path, most_bytes: int = MAX_FILE_BYTES) -> str:
    text = decode(read_bytes(path, most_bytes))
    if text is None:
        is_sheet = path.suffix.lower() in _SPREADSHEETS
        raise InputError(f"{path} is not a text file" + "; save a spreadsheet as CSV" * is_sheet)
    return text


def decode(data: bytes) -> str | None:
    """UTF-8, UTF-16 or Windows-1252 as text with "\\n" ending its lines; None if it is binary."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding, data = "utf-8", data.removeprefix(codecs.BOM_UTF8)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")  # broken UTF-16 keeps its zeros, and is refused
    return None if "\0" in text else text.replace("\r\n", "\n").replace("\r", "\n")


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def check_writable(path: Path) -> None:
    """Raises now what writing would raise after a long computation."""
    if "\0" in str(path) or (os.path.exists(path) and not os.path.isfile(path)):
        kind = "a folder" if os.path.isdir(path) else "not an ordinary file"
        raise InputError(f"cannot write {path}: it is {kind}")
    folder = next(x for x in Path(os.path.realpath(path)).parents if os.path.exists(x))
    if not os.path.isdir(folder):
        raise InputError(f"cannot write {path}: {folder} is not a folder")
    for own in (x for x in (folder, path) if os.path.exists(x) and not os.access(x, os.W_OK)):
        raise InputError(f"cannot write {path}: {own} is read-only")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` only if the block ends without an error.

    A file that is there keeps its permissions, and a link to it stays a link.
    """
    check_writable(path)
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{os.getpid()}.{threading.get_ident()}.{target.name[-40:]}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except (OSError, UnicodeEncodeError) as error:
        raise InputError(f"cannot write {path}: {_cause(error)}") from None
    finally:
        if os.path.exists(scratch):
            scratch.unlink()


def unused_path(path: Path) -> Path:
    """The path, or the first of NAME-2, NAME-3, ... at which there is no file yet."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(x for x in itertools.chain([path], numbered) if not x.exists())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
