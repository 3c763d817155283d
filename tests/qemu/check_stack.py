#!/usr/bin/env python3
"""
check_stack.py OBJECT...: fails if a chain of BPF calls is deeper than kernels before 6.13 allow: 8 frames,
and 512 bytes of stack with each frame rounded up to 32. Later kernels load such programs without a word.
"""
import re
import subprocess
import sys

MOST_BYTES, MOST_FRAMES, ROUNDING = 512, 8, 32


def read_functions(path):
    """Gives each function's frame size and callees."""
    text = subprocess.run(["llvm-objdump", "-dr", "--no-show-raw-insn", path], check=True,
                          capture_output=True, text=True).stdout
    starts = {}
    bodies = {}
    for section in text.split("Disassembly of section ")[1:]:
        parts = re.split(r"^([0-9a-f]{16}) <(?!LBB)(\w+)>:$", section, flags=re.M)
        for address, name, body in zip(parts[1::3], parts[2::3], parts[3::3]):
            bodies[name] = body
            if section.startswith(".text"):
                starts[int(address, 16) // 8] = name
    functions = {}
    for name, body in bodies.items():
        offsets = re.findall(r"\(r10 - (\d+)\)", body)
        offsets += [size for _, size in re.findall(r"(r\d) = r10\n.*\1 \+= -(\d+)", body)]
        callees = {starts[int(number) + 1] if symbol == ".text" else symbol
                   for number, symbol in re.findall(r"call (-?\d+)\n.*R_BPF_64_32\s+(\S+)", body)}
        functions[name] = -(-max(map(int, offsets), default=1) // ROUNDING) * ROUNDING, callees
    return functions


def chains(functions, name):
    callees = functions[name][1]
    return [[name, *chain] for callee in callees for chain in chains(functions, callee)] or [[name]]


too_deep = False
for argument in sys.argv[1:]:
    found = read_functions(argument)
    for root in sorted(set(found) - {callee for _, callees in found.values() for callee in callees}):
        for names in chains(found, root):
            total = sum(found[name][0] for name in names)
            if total > MOST_BYTES or len(names) > MOST_FRAMES:
                frames = " > ".join(f"{name} {found[name][0]}" for name in names)
                print(f"{total} bytes in {len(names)} frames: {frames}")
                too_deep = True
sys.exit(too_deep)
