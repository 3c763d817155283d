#!/usr/bin/python3
"""Compares a folder of logs and its summary with the rows that a program stated (tests/programs/expect.h)."""
import argparse
import difflib
import glob
import re
import socket
import sys
from collections import defaultdict, namedtuple

COLUMNS = ("ID MPI_TYPE TimeStamp Call Elapse Comm Tag SRC DST GSRC GDST "
           "SCount SBuf_B SLen_B SBW_Gbps RCount RBuf_B RLen_B RBW_Gbps").split()
HEADER = "%9s %25s %11s %9s %10s %8s %7s %7s %7s %7s %7s %9s %8s %8s %7s %9s %8s %8s %7s\n" % tuple(COLUMNS)
ROW = "%9d %25s %17.6f %9.6f %10.6f %10s %7d %7d %7d %7d %7d %9d %8d %8d %7.3f %9d %8d %8d %7.3f \n"
SUMMARY_COLUMNS = ("SHost SRC DHost DST Start Elapse TotalCount TotalBytes Max_msg Min_msg Avg_msg "
                   "Max_bw Min_bw Avg_bw Bw_mean").split()
SUMMARY_ROW = "%16s\t%7d\t%16s\t%7d\t%11.6f\t%11.6f\t%16d\t%16d\t%8d\t%8d\t%8d\t%7.3f\t%7.3f\t%7.3f\t%7.3f\n"
STEP = 1.01e-6  # of the printed times
NEVER = 999

Row = namedtuple("Row", COLUMNS)
Pair = namedtuple("Pair", SUMMARY_COLUMNS)
Values = namedtuple("Values", "MPI_TYPE Comm Tag SRC DST GSRC GDST SCount SBuf_B SLen_B RCount RBuf_B RLen_B")
Expected = namedtuple("Expected", "section place part before after at_least marks reaches values")

problems = defaultdict(list)


def complain(where, text):
    problems[where].append(text)


def parse(line, layout, record):
    """Fails unless printing the fields again gives the same bytes."""
    kinds = [{"d": int, "f": float, "s": str}[kind] for kind in re.findall("[dfs]", layout)]
    fields = record(*(kind(word) for kind, word in zip(kinds, line.split())))
    if layout % fields != line:
        complain("layout", repr(line))
    return fields


def read_expected(path, late):
    rows, section = [], "rows"
    for line in open(path):
        kind, *words = line.split()
        if kind == "section":
            section = words[0]
        elif kind == "gate":
            rows = [] if late else rows
        else:
            place, part, before, after, at_least, marks, reaches, name, handle, *numbers = words
            values = Values(name, hex(int(handle)) if int(handle) else "(nil)", *map(int, numbers))
            rows.append(Expected(section, place, int(part), int(before) / 1e9, int(after) / 1e9,
                                 float(at_least), marks, int(reaches), values))
    return rows


def read_log(path):
    with open(path) as log:
        if log.readline() != HEADER:
            complain("layout", f"the header of {path}")
        rows = [parse(line, ROW, Row) for line in log]
    # Only a request that stayed open may come after later rows.
    highest = -1
    for row in rows:
        if row.ID < highest and row.Elapse < 0.2:
            complain("order", f"{path}: row {row.ID} follows row {highest}")
        highest = max(highest, row.ID)
    return sorted(rows, key=lambda row: row.ID)


def values_of(row):
    return Values(*(getattr(row, name) for name in Values._fields))


def agrees(expected, row, lenient):
    if values_of(row) == expected.values:
        return True
    may_lack = {"Tag", "SRC", "GSRC", "RCount", "RLen_B"} if lenient or "u" in expected.marks else set()
    return all(got == want or (got == -1 and name in may_lack)
               for name, got, want in zip(Values._fields, values_of(row), expected.values))


def show(values):
    return " ".join(map(str, values))


def in_order(rank, expected, rows):
    """Pairs them by name, so that one missing row does not hide what is right after it."""
    want, got = [e.values.MPI_TYPE for e in expected], [row.MPI_TYPE for row in rows]
    if want == got:
        return list(zip(expected, rows))
    pairs = []
    for action, i, i_end, k, k_end in difflib.SequenceMatcher(None, want, got).get_opcodes():
        if action == "equal":
            pairs += zip(expected[i:i_end], rows[k:k_end])
            continue
        for e in expected[i:i_end]:
            complain(e.section, f"rank {rank} {e.place}: no row for {show(e.values)}")
        for row in rows[k:k_end]:
            near = expected[min(i, len(expected) - 1)]
            complain(near.section, f"rank {rank} near {near.place}: extra row {show(values_of(row))}")
    return pairs


def in_any_order(rank, expected, rows, lenient):
    """For threads. Rows with unknown values take what the exact ones leave."""
    waiting, pairs, inexact = defaultdict(list), [], []
    for e in reversed(expected):
        waiting[e.values].append(e)
    for row in rows:
        if waiting.get(values_of(row)):
            pairs.append((waiting[values_of(row)].pop(), row))
        else:
            inexact.append(row)
    left = [e for same in waiting.values() for e in same]
    for row in inexact:
        match = next((e for e in left if agrees(e, row, lenient)), None)
        if match:
            left.remove(match)
            pairs.append((match, row))
        else:
            complain("rows", f"rank {rank}: extra row {show(values_of(row))}")
    for e in left:
        complain(e.section, f"rank {rank} {e.place}: no row for {show(e.values)}")
    return pairs


def bandwidth_fits(gbps, length, seconds):
    if length <= 0 or seconds == NEVER:
        return gbps == 0
    fastest = length * 8e-9 / max(seconds - STEP, 1e-9)
    slowest = length * 8e-9 / (seconds + STEP)
    return slowest - 0.00051 <= gbps <= fastest + 0.00051


def time_faults(e, row, timed):
    if timed and row.Call > e.after - e.before + STEP:
        yield f"Call exceeds the {e.after - e.before:.6f} s that the program measured"
    if ("n" in e.marks) != (row.Elapse == NEVER):
        yield "Elapse must be 999 if and only if the request never ended"
    if row.Elapse < max(row.Call, e.at_least) or ("l" not in e.marks and row.Elapse != row.Call):
        yield "Elapse does not fit"
    if not (bandwidth_fits(row.SBW_Gbps, row.SLen_B, row.Elapse)
            and bandwidth_fits(row.RBW_Gbps, row.RLen_B, row.Elapse)):
        yield "the bandwidth does not fit"


def check_ends(rank, pairs):
    """A request ends when some later call returns."""
    ends = {round((row.TimeStamp + row.Call) * 1e6) for _, row in pairs}
    for e, row in pairs:
        end = round((row.TimeStamp + row.Elapse) * 1e6)
        if row.Elapse != NEVER and ends.isdisjoint(range(end - 2, end + 3)):
            complain(e.section, f"rank {rank} {e.place}: row {row.ID} ends when no call does")


def check_rank(rank, expected, rows, options):
    calls = sum(e.part == 0 for e in expected)
    if sorted({row.ID for row in rows}) != list(range(calls)):
        complain("ids", f"rank {rank}: the IDs are not 0 to {calls - 1}")
    if options.threads:
        pairs = in_any_order(rank, expected, rows, options.lenient)
    else:
        pairs = in_order(rank, expected, rows)
    for index, (e, row) in enumerate(pairs):
        where = f"rank {rank} {e.place} ID {row.ID}"
        if not agrees(e, row, options.lenient):
            complain(e.section, f"{where}:\n   got {show(values_of(row))}\n  want {show(e.values)}")
        if not options.threads and index and (e.part > 0) != (row.ID == pairs[index - 1][1].ID):
            complain(e.section, f"{where}: rows share an ID if and only if they are of one call")
        for fault in time_faults(e, row, not options.threads and e.after):
            complain(e.section, f"{where}: {fault}: {show(row)}")
    if not options.ignore:
        check_ends(rank, pairs)
    return pairs


def check_origin(pairs):
    """One origin puts every rank's calls between the program's own readings of the clock."""
    timed = [(e, row) for e, row in pairs if e.after]
    earliest = max((e.before - row.TimeStamp for e, row in timed), default=0)
    latest = min((e.after - row.TimeStamp - row.Call for e, row in timed), default=0)
    if earliest > latest + 3 * STEP:
        complain("times", f"no one origin fits all rows: they are {earliest - latest:.6f} s apart")
    if any(not 0 <= row.TimeStamp < 600 for _, row in pairs):
        complain("times", "a TimeStamp is not counted from the job's start")


def check_summary(folder, messages, hosts):
    files = glob.glob(glob.escape(folder) + "/mpi_trace_task_" + "[0-9]" * 10 + ".log")
    if len(files) != 1:
        return complain("summary", f"{len(files)} summaries in {folder}")
    with open(files[0]) as summary:
        if summary.readline() != re.sub(r"(\.\d)?[df]", "s", SUMMARY_ROW) % tuple(SUMMARY_COLUMNS):
            complain("layout", "the header of the summary")
        found = [parse(line, SUMMARY_ROW, Pair) for line in summary]
    if sorted((pair.SRC, pair.DST) for pair in found) != sorted(messages):
        return complain("summary", f"the pairs are {[(p.SRC, p.DST) for p in found]}, not {sorted(messages)}")
    for pair in found:
        check_pair(pair, messages[pair.SRC, pair.DST], hosts)


def messages_of(pairs_by_rank):
    """(source, destination) -> [(bytes, Gbps, row)]"""
    messages = defaultdict(list)
    for rank, pairs in pairs_by_rank.items():
        for e, row in pairs:
            for peer in range(e.reaches.bit_length()):
                if e.reaches >> peer & 1:
                    messages[rank, peer].append((e.values.SLen_B, row.SBW_Gbps, row))
    return messages


def check_pair(pair, messages, hosts):
    sizes = [size for size, _, _ in messages]
    rows = [row for _, _, row in messages]
    rates = [rate for _, rate, row in messages if row.Elapse != NEVER] or [0]
    start = min(row.TimeStamp for row in rows)
    end = max(row.TimeStamp + (row.Call if row.Elapse == NEVER else row.Elapse) for row in rows)
    want = Pair(hosts[pair.SRC], pair.SRC, hosts[pair.DST], pair.DST, start, end - start, len(sizes),
                sum(sizes), max(sizes), min(sizes), sum(sizes) // len(sizes), max(rates), min(rates),
                pair.Avg_bw, sum(rates) / len(rates))
    for name, got, value in zip(SUMMARY_COLUMNS, pair, want):
        slack = 3 * STEP if name in ("Start", "Elapse") else 0.0011 if "w" in name else None
        if got != value if slack is None else abs(got - value) > slack:
            complain("summary", f"{pair.SRC} to {pair.DST}: {name} is {got}, not {value}")
    if not bandwidth_fits(pair.Avg_bw, pair.TotalBytes, pair.Elapse + 1e-6):
        complain("summary", f"{pair.SRC} to {pair.DST}: Avg_bw does not fit")


def from_another_run(expected, rows):
    """Its clock means nothing here, and its handles stand for this run's in the order of first use."""
    theirs = dict.fromkeys(["(nil)"] + [e.values.Comm for e in expected])
    handles = dict(zip(theirs, dict.fromkeys(["(nil)"] + [row.Comm for row in rows])))
    return [e._replace(after=0, values=e.values._replace(Comm=handles.get(e.values.Comm))) for e in expected]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("ranks", type=int)
    parser.add_argument("--expected", default=".", help="the folder of the expected.RANK files")
    parser.add_argument("--late", action="store_true", help="the tracer came at the gate")
    parser.add_argument("--another-run", action="store_true", help="another program stated the rows")
    parser.add_argument("--threads", action="store_true", help="the rows may be in any order")
    parser.add_argument("--lenient", action="store_true", help="any receive may have unknown values")
    parser.add_argument("--ignore", action="append", default=[], metavar="FUNCTION", help="has no rows")
    parser.add_argument("--hosts", nargs="+", help="the host of each rank, if not this one")
    parser.add_argument("--show", type=int, default=6, help="how many faults to print of each section")
    options = parser.parse_args()

    pairs = {}
    for rank in range(options.ranks):
        expected = [e for e in read_expected(f"{options.expected}/expected.{rank}", options.late)
                    if e.values.MPI_TYPE not in options.ignore]
        if not expected:
            sys.exit(f"rank {rank} expects no row")
        rows = read_log(f"{options.folder}/mpi_trace_{rank}.log")
        if options.another_run:
            expected = from_another_run(expected, rows)
        pairs[rank] = check_rank(rank, expected, rows, options)
    if len(glob.glob(glob.escape(options.folder) + "/mpi_trace_[0-9]*.log")) != options.ranks:
        complain("files", "there are more logs than ranks")
    if not options.threads:
        check_origin([pair for of_rank in pairs.values() for pair in of_rank])
    check_summary(options.folder, messages_of(pairs), options.hosts or [socket.gethostname()] * options.ranks)

    for where, texts in problems.items():
        print(f"--- {where}: {len(texts)} faults", *texts[:options.show], sep="\n")
    if problems:
        sys.exit("Values are: " + show(Values._fields))


if __name__ == "__main__":
    main()
