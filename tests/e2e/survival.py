#!/usr/bin/env python3
"""
survival.py kill|cycle ROUNDS SEED TRACER PROGRAM MPIRUN...: ends tracers at seeded moments while a job of
tests/programs/steady.c runs, in the current folder. After each, nothing of the tracer may be left.
"""
import collections
import ctypes
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

PATIENCE_S = 120
PHASES = ["loading", "holding", "calibrating", "attaching", "tracing", "detaching"]
GET_FD_BY_ID = {"prog_id": 13, "map_id": 14, "link_id": 30}
mode, rounds, seed, tracer_path, program, *launcher = sys.argv[1:]
chance = random.Random(int(seed))
libc = ctypes.CDLL(None)


def read(path):
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def await_true(what, condition, pause_s=0.005):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(pause_s)
    return result


def listing(path):
    try:
        return [f"{path}/{name}" for name in os.listdir(path)]
    except OSError:
        return []


def descendants(pid):
    tasks = listing(f"/proc/{pid}/task")
    children = [int(word) for task in tasks for word in read(f"{task}/children").split()]
    return children + [later for child in children for later in descendants(child)]


def state(pid):
    return read(f"/proc/{pid}/stat").rpartition(") ")[2][:1]


def ranks_of(job):
    return [pid for pid in descendants(job.pid) if read(f"/proc/{pid}/comm").strip() == Path(program).name]


def bpf_objects(pid):
    texts = "".join(read(file) for file in listing(f"/proc/{pid}/fdinfo"))
    return set(re.findall(r"^(prog_id|map_id|link_id):\s+(\d+)", texts, re.M))


def exists(kind, number):
    fd = libc.syscall(321, GET_FD_BY_ID[kind], struct.pack("III", int(number), 0, 0), 12)
    if fd >= 0:
        os.close(fd)
    return fd >= 0


def is_probed(pid):
    """Whether the code of its MPI library differs from the file's."""
    start, end, offset, path = re.search(r"^(\w+)-(\w+) r-xp (\w+) .* (/.*/libmpi(?:ch)?\.so.*)$",
                                         read(f"/proc/{pid}/maps"), re.M).groups()
    size = int(end, 16) - int(start, 16)
    with open(f"/proc/{pid}/mem", "rb") as memory, open(path, "rb") as file:
        code = os.pread(memory.fileno(), size, int(start, 16))
        return code != os.pread(file.fileno(), size, int(offset, 16))


def start_job(*arguments, **variables):
    return subprocess.Popen([*launcher, program, *arguments], env=os.environ | variables,
                            stdout=subprocess.PIPE, text=True)


def finish_job(job):
    output = job.communicate(timeout=PATIENCE_S)[0]
    assert job.returncode == 0 and output.count("right after") == 2, f"status {job.returncode}: {output}"


def start_tracer(cache):
    options = chance.choice([[], [], ["--summary-only"], ["--entry-only"], ["--sample"]])
    shutil.rmtree("out", ignore_errors=True)
    with open("tracer.err", "w") as log:
        command = [tracer_path, "attach", Path(program).name, "--follow", "-o", "out", *options]
        return subprocess.Popen(command, stderr=log, env=os.environ | {"MPITRACE_BPF_CACHE": cache})


def await_ready(tracer):
    await_true("the ready line", lambda: "ready" in read("tracer.err") or tracer.poll() is not None)
    assert tracer.poll() is None, "the tracer ended by itself"


def helpers_of(tracer, task=""):
    return [pid for pid in descendants(tracer.pid) if task in read(f"/proc/{pid}/cmdline")]


def reach(phase, tracer):
    """Returns within that phase. Gives the job that it has started for the purpose, if any."""
    if phase == "loading":
        time.sleep(chance.uniform(0, 0.2))
    elif phase == "calibrating":
        await_true("calibration", lambda: helpers_of(tracer, "learn"))
        time.sleep(chance.uniform(0, 0.15))
    elif phase == "attaching":
        await_true("a link", lambda: sum(kind == "link_id" for kind, _ in bpf_objects(tracer.pid)) > 2, 0.001)
        time.sleep(chance.uniform(0, 0.01))
    else:
        await_ready(tracer)
    if phase == "holding":
        job = start_job("20")
        await_true("a hold", lambda: job.poll() is not None or "t" in map(state, ranks_of(job)), 0.0005)
        return job
    if phase in ("tracing", "detaching"):
        time.sleep(chance.uniform(0, 0.1))
    if phase == "detaching":
        tracer.send_signal(signal.SIGINT)
        time.sleep(chance.uniform(0, 0.04))
    return None


def check_nothing_is_left(objects, helpers):
    await_true("the BPF objects to go", lambda: not any(exists(*each) for each in objects))
    await_true("the helpers to go", lambda: all(state(pid) in ("", "Z") for pid in helpers))
    await_true("the probes to go", lambda: not any(map(is_probed, busy_ranks)))
    for pid in busy_ranks:
        assert state(pid) in ("R", "S", "D") and "TracerPid:\t0\n" in read(f"/proc/{pid}/status")


def kill_round(number):
    phase = PHASES[number % len(PHASES)]
    tracer = start_tracer(f"cache{number}" if phase == "calibrating" else "cache")
    job = reach(phase, tracer)
    objects, helpers = bpf_objects(tracer.pid), helpers_of(tracer)
    victim = chance.choice(helpers) if helpers and number // len(PHASES) % 2 else tracer.pid
    seen[f"{'tracer' if victim == tracer.pid else 'helper'} killed while {phase}"] += 1
    try:
        os.kill(victim, signal.SIGKILL)
    except ProcessLookupError:
        pass
    if job:
        finish_job(job)
    if victim != tracer.pid and phase != "detaching":
        await_ready(tracer)
        tracer.send_signal(signal.SIGINT)
    status = tracer.wait(PATIENCE_S)
    assert status == 0 or (status == -signal.SIGKILL and victim == tracer.pid), f"the tracer gave {status}"
    check_nothing_is_left(objects, helpers)


def cycle_round(number):
    tracer = start_tracer("cache")
    await_ready(tracer)
    objects, helpers = bpf_objects(tracer.pid), helpers_of(tracer)
    # Some links go by themselves: the tracer times a probe on its own code.
    assert {kind for kind, number in objects if exists(kind, number)} >= {"prog_id", "map_id"}
    assert all(map(is_probed, busy_ranks))
    time.sleep(chance.uniform(0, 0.05))
    tracer.send_signal(chance.choice([signal.SIGINT, signal.SIGTERM]))
    assert tracer.wait(PATIENCE_S) == 0
    check_nothing_is_left(objects, helpers)
    seen["attached and detached"] += 1


seen: collections.Counter[str] = collections.Counter()
Path("end.open").touch()
Path("start.open").touch()
busy = start_job("0", "200", GATE=os.getcwd())
busy_ranks = [int(await_true("the job", lambda: read(f"start.{rank}"))) for rank in range(2)]
for each_round in range(int(rounds)):
    print("round", each_round, file=sys.stderr)
    (kill_round if mode == "kill" else cycle_round)(each_round)
Path("stop.open").touch()
finish_job(busy)
for what, count in sorted(seen.items()):
    print(count, what)
