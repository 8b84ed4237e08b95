"""Links one x86-64 object file into a shared library, for the bundled PoCL.

PoCL would run the system's `ld` with libgcc's and libc's development files, which many machines
lack. This runs as a script in its place, once for each kernel, so it imports next to nothing.
"""

import struct
import sys

_HEADER, _SEGMENT = struct.Struct("<16sHHIQQQIHHHHHH"), struct.Struct("<IIQQQQQQ")
_SECTION, _SYMBOL = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_SHT_SYMTAB, _SHT_RELA, _SHT_NOBITS = 2, 4, 8
_SHF_WRITE, _SHF_ALLOC = 1, 2
_R_64, _R_PC32, _R_PLT32, _R_RELATIVE = 1, 2, 4, 8
_R_GOTPCREL = (9, 41, 42)
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB = 1, 4, 5, 6
_DT_RELA, _DT_RELASZ, _DT_RELAENT, _DT_STRSZ, _DT_SYMENT = 7, 8, 9, 10, 11
_READ_ONLY_CODE, _WRITABLE = 5, 6
_SEGMENTS, _PAGE = 4, 4096
_JUMP_THROUGH_SLOT = b"\xff\x25\0\0\0\0"
_LIBRARIES = (b"libm.so.6", b"libgcc_s.so.1", b"libc.so.6")


class _Section:
    def __init__(self, file: bytes, header: int) -> None:
        fields = _SECTION.unpack_from(file, header)
        _, self.kind, self.flags, _, offset, size, self.link, self.info, self.alignment, _ = fields
        self.data = bytes(size) if self.kind == _SHT_NOBITS else file[offset : offset + size]
        self.address = 0


class _Library:
    """Its file is its image in memory: the code, then the data and the loader's tables."""

    def __init__(self, file: bytes) -> None:
        header = _HEADER.unpack_from(file)
        self.sections = [_Section(file, header[6] + i * header[11]) for i in range(header[12])]
        table = next(x for x in self.sections if x.kind == _SHT_SYMTAB)
        self.symbols = list(_SYMBOL.iter_unpack(table.data))
        self.names = self.sections[table.link].data
        self.image = bytearray(_HEADER.size + _SEGMENTS * _SEGMENT.size)
        self.at_load = bytearray()

        self._place_sections(_SHF_ALLOC)
        imports = [i for i, symbol in enumerate(self.symbols) if i and not symbol[3]]
        self.stubs = {i: self._place(_JUMP_THROUGH_SLOT) for i in imports}
        self.data_start = self._place(b"", _PAGE)
        self._place_sections(_SHF_ALLOC | _SHF_WRITE)
        self.slots: dict[int, int] = {}
        for symbol, stub in self.stubs.items():
            self._write_distance(stub + 2, self._slot(symbol) - 4)
        for section in self.sections:
            if section.kind == _SHT_RELA and (start := self.sections[section.info].address):
                for offset, kind, symbol, addend in _RELOCATION.iter_unpack(section.data):
                    self._relocate(start + offset, kind, symbol, addend)
        self._write_headers(header[0], header[2], self._place_tables())

    def _place(self, data: bytes | bytearray, alignment: int = 8) -> int:
        self.image += bytes(-len(self.image) % max(alignment, 1))
        self.image += data
        return len(self.image) - len(data)

    def _place_sections(self, flags: int) -> None:
        for section in self.sections:
            if section.flags & (_SHF_ALLOC | _SHF_WRITE) == flags:
                section.address = self._place(section.data, section.alignment)

    def _address(self, symbol: int) -> int:
        """0 for one that the object does not define."""
        _, _, _, section, value, _ = self.symbols[symbol]
        return int(value + (self.sections[section].address if section < len(self.sections) else 0))

    def _slot(self, symbol: int) -> int:
        if symbol not in self.slots:
            self.slots[symbol] = self._place(bytes(8))
            self._relocate(self.slots[symbol], _R_64, symbol, 0)
        return self.slots[symbol]

    def _write_distance(self, place: int, target: int) -> None:
        struct.pack_into("<i", self.image, place, target - place)

    def _relocate(self, place: int, kind: int, symbol: int, addend: int) -> None:
        if kind == _R_64 and symbol in self.stubs:
            self.at_load += _RELOCATION.pack(place, _R_64, symbol, addend)
        elif kind == _R_64:
            self.at_load += _RELOCATION.pack(place, _R_RELATIVE, 0, self._address(symbol) + addend)
        elif kind in _R_GOTPCREL:
            self._write_distance(place, self._slot(symbol) + addend)
        elif kind == _R_PLT32 or (kind == _R_PC32 and symbol not in self.stubs):
            self._write_distance(place, self.stubs.get(symbol, self._address(symbol)) + addend)
        else:
            raise ValueError(f"relocations of type {kind} are not supported")

    def _place_tables(self) -> int:
        """The object's symbols serve as the dynamic ones, all in one bucket of the hash table."""
        count, names, entries = len(self.symbols), self.names, []
        for library in _LIBRARIES:
            entries.append((_DT_NEEDED, len(names)))
            names += library + b"\0"
        symbols = b"".join(
            _SYMBOL.pack(name, info, other, section, self._address(i), size)
            for i, (name, info, other, section, _, size) in enumerate(self.symbols)
        )
        hashes = struct.pack(f"<{count + 3}I", 1, count, count - 1, 0, *range(count - 1))
        entries += [
            (_DT_HASH, self._place(hashes)),
            (_DT_STRTAB, self._place(names)),
            (_DT_STRSZ, len(names)),
            (_DT_SYMTAB, self._place(symbols)),
            (_DT_SYMENT, _SYMBOL.size),
            (_DT_RELA, self._place(self.at_load)),
            (_DT_RELASZ, len(self.at_load)),
            (_DT_RELAENT, _RELOCATION.size),
            (0, 0),
        ]
        return self._place(b"".join(struct.pack("<qQ", *entry) for entry in entries))

    def _write_headers(self, identity: bytes, machine: int, dynamic: int) -> None:
        shared_object, end = 3, len(self.image)
        sizes = (_HEADER.size, _SEGMENT.size, _SEGMENTS, _SECTION.size, 0, 0)
        headers = _HEADER.pack(identity, shared_object, machine, 1, 0, _HEADER.size, 0, 0, *sizes)
        for kind, access, start, stop, alignment in (
            (_PT_LOAD, _READ_ONLY_CODE, 0, self.data_start, _PAGE),
            (_PT_LOAD, _WRITABLE, self.data_start, end, _PAGE),
            (_PT_DYNAMIC, _WRITABLE, dynamic, end, 8),
            (_PT_GNU_STACK, _WRITABLE, 0, 0, 16),
        ):
            headers += _SEGMENT.pack(kind, access, *[start] * 3, *[stop - start] * 2, alignment)
        self.image[: len(headers)] = headers


def main(arguments: list[str]) -> None:
    """Of `ld`'s arguments, only the output and the one object file matter."""
    (source,) = (x for x in arguments if x.endswith(".o"))
    with open(source, "rb") as file, open(arguments[arguments.index("-o") + 1], "wb") as output:
        output.write(_Library(file.read()).image)


if __name__ == "__main__":
    main(sys.argv[1:])
