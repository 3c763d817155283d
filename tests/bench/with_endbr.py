#!/usr/bin/env python3
"""with_endbr.py LIBRARY COPY SYMBOL: in the copy, the function begins with endbr64.

No packaged MPI is built with -fcf-protection, so the instruction goes into the padding before the function.
"""
import struct
import sys
from pathlib import Path

ENDBR64 = b"\xf3\x0f\x1e\xfa"
DYNAMIC_SYMBOLS = 11
SYMBOL_BYTES = 24


def main(library: str, copy: str, symbol: str) -> None:
    image = bytearray(Path(library).read_bytes())
    table, size, count = struct.unpack_from("<Q10xHH", image, 0x28)
    sections = [struct.unpack_from("<4xI8xQQQI", image, table + i * size) for i in range(count)]
    _, _, start, length, link = next(s for s in sections if s[0] == DYNAMIC_SYMBOLS)
    places = range(start, start + length, SYMBOL_BYTES)
    entries = {at: struct.unpack_from("<I2xHQQ", image, at) for at in places}
    _, section, address, length = next(
        e for e in entries.values() if image.startswith(symbol.encode() + b"\0", sections[link][2] + e[0]))
    moved = address - len(ENDBR64)
    if any(e[2] < address and e[2] + e[3] > moved for e in entries.values()):
        sys.exit(f"there is no padding before {symbol}")
    offset = moved - sections[section][1] + sections[section][2]
    image[offset:offset + len(ENDBR64)] = ENDBR64
    for at, entry in entries.items():
        if entry[2] == address:
            struct.pack_into("<QQ", image, at + 8, moved, length + len(ENDBR64))
    Path(copy).write_bytes(image)


if __name__ == "__main__":
    main(*sys.argv[1:])
