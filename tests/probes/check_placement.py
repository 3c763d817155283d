"""check_placement.py LISTING: judges the output of placement with objdump, an independent decoder."""
import bisect
import re
import subprocess
import sys
import tempfile

EMULATED = re.compile(r"push +%r\w+$|(bnd )?(j\w+|call) +0x|nop$")
functions, blob = [], b""
for line in open(sys.argv[1]):
    name, distance, emulated, code = line.split()
    functions.append((name, len(blob), int(distance), emulated == "1", len(code) // 2))
    blob += bytes.fromhex(code) + b"\x90" * 16

with tempfile.NamedTemporaryFile() as file:
    file.write(blob)
    file.flush()
    command = ["objdump", "-Dzb", "binary", "-mi386:x86-64", "--no-show-raw-insn", file.name]
    text = subprocess.check_output(command, text=True)
listing = {int(at, 16): what.strip() for at, what in re.findall(r"^ *([0-9a-f]+):\t(.*)$", text, re.M)}
places = sorted(listing)

for name, start, distance, emulated, size in functions:
    site = start + distance
    assert site in listing, f"{name}: the probe is inside an instruction"
    assert bool(EMULATED.match(listing[site])) == emulated, f"{name}: wrong about {listing[site]}"
    assert emulated or not distance, f"{name}: moved for no gain"
    for at in places[bisect.bisect_left(places, start):bisect.bisect_left(places, start + size)]:
        if branch := re.match(r"(?:bnd )?(?:j\w+|loop\w*) +0x([0-9a-f]+)$", listing[at]):
            assert at >= site, f"{name}: a branch leaves the skipped bytes"
            assert not start <= int(branch[1], 16) <= site, f"{name}: a branch comes back to the probe"

print(len(functions), sum(f[2] > 0 for f in functions), *(f[0] for f in functions if not f[3]))
