#!/usr/bin/python3
"""check_table.py TABLE LEFT_OUT SYMBOLS HEADER: functions.def against a library's symbols and its mpi.h.

SYMBOLS is the output of nm, and HEADER that of the preprocessor. Prints how many functions are traced.
"""
import fnmatch
import re
import sys

COUNT = "int|MPI_Count"
# For each letter of functions.def: the argument's type, and the names that the libraries give it.
ROLES = {
    "b": (r"void\*", "sendbuf"),
    "B": (r"void\*", "recvbuf"),
    "n": (COUNT, "(send|origin_|recv)?count"),
    "N": (COUNT, "(recv|origin_|result_)?count"),
    "v": (rf"({COUNT})\*", "(send|recv)counts"),
    "V": (rf"({COUNT})\*", "recvcounts"),
    "t": ("MPI_Datatype", "(send|data|origin_data)?type"),
    "T": ("MPI_Datatype", "(recv|data|origin_data|result_data)?type"),
    "w": (r"MPI_Datatype\*", "sendtypes"),
    "W": (r"MPI_Datatype\*", "recvtypes"),
    "g": ("int", "(send)?tag"),
    "G": ("int", "(recv)?tag"),
    "e": ("int", "outdegree"),
    "E": ("int", "indegree"),
    "D": ("int", "ndims"),
    "d": ("int", "dest|(target_)?rank"),
    "s": ("int", "source|dest|target_rank"),  # MPICH calls the source of MPI_Precv_init dest
    "r": ("int", "root"),
    "c": ("MPI_Comm", ".*"),
    "C": (r"MPI_Comm\*", ".*"),
    "f": (r"MPI_Comm\*", "comm"),
    "x": ("MPI_Win|MPI_File", ".*"),
    "X": (r"(MPI_Win|MPI_File)\*", ".*"),
    "F": (r"(MPI_Win|MPI_File)\*", ".*"),
    "m": (r"MPI_Message\*", ".*"),
    "M": (r"MPI_Message\*", ".*"),
    "p": ("int", "partitions"),
    "q": (r"MPI_Request\*", "request"),
    "Q": (r"MPI_Request\*", ".*"),
    "k": ("int", "(in)?count|level"),
    "u": (r"MPI_Status\*", "status"),
    "U": (r"MPI_Status\*", ".*statuses"),
    "l": (r"int\*", "flag"),
    "i": (r"int\*", "inde?x"),
    "I": (r"int\*", "array_of_indices"),
    "o": (r"int\*", "outcount"),
    "a": ("MPI_Op", "op"),
    ".": (".*", ".*"),
}
# To overlook one of these would leave a request or a communicator unfollowed.
MUST_BE_READ = r"MPI_(Comm|Win|File|Message|Request)\*"
MAY_GO_UNREAD = ("Cancel", "Request_get_status*")


def prototypes(header):
    """name -> [(type, parameter name)]"""
    found = {}
    for name, parameters in re.findall(r"\bint\s+MPI_(\w+)\s*\(([^()]*)\)", header):
        found[name] = []
        for parameter in re.sub(r"\bconst\b", "", parameters).split(","):
            match = re.fullmatch(r"\s*(\w+)\b([\s*]*)(\w+)\s*(\[.*\])?\s*", parameter)
            if match:
                kind, stars, label, array = match.groups()
                stars = "*" * (stars.count("*") + bool(array))
                found[name].append((kind.replace("MPIO_", "MPI_") + stars, label))
    return found


def faults_of(name, letters, parameters):
    if len(letters) != len(parameters):
        yield f"{name} has {len(parameters)} arguments, not {len(letters)}"
    for letter, (kind, label) in zip(letters, parameters):
        kinds, labels = ROLES[letter]
        if not (re.fullmatch(kinds, kind) and re.fullmatch(labels, label)):
            yield f"{name}: '{letter}' does not fit {kind} {label}"
        if letter == "." and re.fullmatch(MUST_BE_READ, kind) and not matches(name, MAY_GO_UNREAD):
            yield f"{name}: {kind} {label} is not read"


def matches(name, patterns):
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def main():
    table_text, left_out_text, symbols_text, header = (open(path).read() for path in sys.argv[1:])
    table = dict(re.findall(r'^FUNCTION\(\d+, (\w+),.*"(.*)"\)', table_text, re.M))
    left_out = re.sub("#.*", "", left_out_text).split()
    symbols = set(re.findall(r" [TW] PMPI_([A-Z][a-z_]\w*[a-z0-9])\b", symbols_text))
    declared = prototypes(header)

    faults = [f"{name} is traced, but listed as left out" for name in table if matches(name, left_out)]
    for symbol in sorted(symbols):
        name = symbol.removesuffix("_c")
        if name not in table:
            if not matches(name, left_out):
                faults.append(f"{symbol} is neither traced nor left out on purpose")
        elif symbol in declared:
            faults += faults_of(symbol, table[name], declared[symbol])
    if len(symbols & table.keys() & declared.keys()) < 150:
        faults.append("too few functions were found for this check to mean anything")
    if faults:
        sys.exit("\n".join(faults))
    print(len(symbols & table.keys()))


if __name__ == "__main__":
    main()
