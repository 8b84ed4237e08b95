"""Finds the pointer through which a loaded library calls a function of another."""

import ctypes
import mmap
import struct
import sys
from collections.abc import Iterator
from typing import Any

_LOAD, _WRITABLE = 1, 2


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _read(layout: str, address: int) -> tuple[int, ...]:
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def _elf_tables(header: int) -> Iterator[tuple[int, int]]:
    first, step, count = _read("<32xQ14xHH", header)
    for entry in range(header + first, header + first + count * step, step):
        kind, flags, start, size = _read("<II8xQ8xQ", entry)
        if kind == _LOAD and flags & _WRITABLE:
            yield header + start, size


def _mach_o_tables(header: int) -> Iterator[tuple[int, int]]:
    find, size = ctypes.CDLL(None).getsegmentdata, ctypes.c_ulong()
    find.restype = ctypes.c_void_p
    for segment in (b"__DATA_CONST", b"__DATA"):
        if start := find(ctypes.c_void_p(header), segment, ctypes.byref(size)):
            yield start, size.value


def _pe_tables(header: int) -> Iterator[tuple[int, int]]:
    (signature,) = _read("<60xI", header)
    start, size = _read("<232xII", header + signature)  # The import address table's directory.
    yield header + start, size


def _tables(member: int) -> Iterator[tuple[int, int]]:
    found = (ctypes.c_void_p * 4)()
    if sys.platform == "win32":
        by_address = 4
        if ctypes.windll.kernel32.GetModuleHandleExW(by_address, ctypes.c_void_p(member), found):
            yield from _pe_tables(found[0] or 0)
    elif ctypes.CDLL(None).dladdr(ctypes.c_void_p(member), found):
        yield from (_mach_o_tables if sys.platform == "darwin" else _elf_tables)(found[1] or 0)


def _make_writable(address: int) -> bool:
    page, size = ctypes.c_void_p(address & -mmap.PAGESIZE), ctypes.c_size_t(mmap.PAGESIZE)
    if sys.platform == "win32":
        read_write, before = 4, ctypes.byref(ctypes.c_ulong())
        return bool(ctypes.windll.kernel32.VirtualProtect(page, size, read_write, before))
    return not ctypes.CDLL(None).mprotect(page, size, mmap.PROT_READ | mmap.PROT_WRITE)


def import_entry(member: Any, function: Any) -> ctypes.c_void_p | None:
    """The writable pointer to `function` in the library that holds the function `member`.

    That library must have called it once, as binding may be lazy.
    """
    wanted = struct.pack("P", address_of(function))
    for start, size in _tables(address_of(member)):
        offset = ctypes.string_at(start, size).find(wanted)
        if offset >= 0 and _make_writable(start + offset):
            return ctypes.c_void_p.from_address(start + offset)
    return None
