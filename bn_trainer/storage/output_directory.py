"""The directory of a run or a study: locked by one process, with each file replaced atomically."""

import codecs
import contextlib
import csv
import errno
import fcntl
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

from bn_controller.common.files import expand_user_path, open_atomic_writer
from bn_controller.common.schema import InputError

_DESCRIPTOR_LINKS = Path("/proc/self/fd")


class OutputDirectory:
    """While it is locked, writes go to the same directory even if that is renamed."""

    FILE_NAMES: ClassVar[tuple[str, ...]]
    """The top-level files that the subclass writes."""
    NOT_EMPTY_ADVICE: ClassVar[str] = "choose another directory"

    def __init__(self, path: str | Path) -> None:
        self._path = expand_user_path(path)
        self._descriptor: int | None = None

    @classmethod
    @contextlib.contextmanager
    def create(cls, path: str | Path | None, name: str) -> Iterator[Self]:
        """Lock an empty directory: `path`, or else a new one under ./runs named after `name`."""
        directory = cls(path or _create_default_directory(name))
        try:
            directory.path.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            message = f"--out: {path} or one of its parents is a file; expected a directory"
            raise InputError(message) from None
        with directory.hold_lock():
            if not all(map(cls._is_temporary_file, directory.path.iterdir())):
                raise InputError(f"{directory.path}: not empty; {cls.NOT_EMPTY_ADVICE}")
            yield directory

    @contextlib.contextmanager
    def hold_lock(self) -> Iterator[Self]:
        self._descriptor = os.open(self._path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                message = f"{self._path}: another run is using this directory; choose another"
                raise InputError(message) from None
            except OSError:
                pass  # no locks on this file system: ENOSYS on Lustre, ENOLCK or EBADF on NFS
            yield self
        finally:
            self._path = self.path
            os.close(self._descriptor)
            self._descriptor = None

    @property
    def path(self) -> Path:
        """The current path, which differs from the given one after a rename."""
        if not self._is_located_at(self._path):
            link = _DESCRIPTOR_LINKS / str(self._descriptor)
            if link.exists() and self._is_located_at(link.readlink()):
                return link.readlink()
        return self._path

    def _is_located_at(self, path: Path) -> bool:
        if self._descriptor is None:
            return True
        return path.exists() and os.path.samestat(path.stat(), os.fstat(self._descriptor))

    def _resolve_locked_path(self) -> Path:
        """Return a path to the locked directory that no rename can redirect, if the OS has one."""
        if (link := _DESCRIPTOR_LINKS / str(self._descriptor)).exists():
            return link
        if not self._is_located_at(self._path):
            raise OSError(errno.ENOENT, "the directory was moved or deleted", str(self._path))
        return self._path

    @contextlib.contextmanager
    def open_writer(self, name: str | Path) -> Iterator[BinaryIO]:
        path = self._resolve_locked_path() / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_atomic_writer(path) as file:
                yield file
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path / name)) from None

    def write_text(self, name: str | Path, text: str) -> None:
        with self.open_writer(name) as file:
            file.write(text.encode())

    def write_csv(self, name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        with self.open_writer(name) as file:
            encode_csv(file, header, rows)

    def remove_file(self, name: str) -> None:
        (self._resolve_locked_path() / name).unlink(missing_ok=True)

    def remove_temporary_files(self) -> None:
        """Remove what a killed writer of `FILE_NAMES` left. Call it after validating the input."""
        for path in filter(self._is_temporary_file, list(self.path.iterdir())):
            self.remove_file(path.name)

    @classmethod
    def _is_temporary_file(cls, path: Path) -> bool:
        match = re.fullmatch(r"\.(.+)\.[0-9a-f]{8}\.partial", path.name)
        return match is not None and match[1] in cls.FILE_NAMES


def encode_csv(file: BinaryIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would parse as a formula gets a leading apostrophe."""

    def escape_cell(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]|[\t\r]", cell) else cell

    writer = csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n")
    writer.writerows(map(escape_cell, row) for row in itertools.chain([header], rows))


def _create_default_directory(name: str) -> Path:
    stem = re.sub(r"[^\w-]+", "_", name)[:100] or "run"
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        path = Path("runs", stem if number == 1 else f"{stem}-{number}")
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            return path
    raise AssertionError
