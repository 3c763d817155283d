#!/usr/bin/env bats
# Real applications, against Open MPI's own monitoring of the same run.
load exact

HPCC_INPUT=/usr/share/doc/hpcc/examples/_hpccinf.txt

monitored() {
    need root openmpi4
    OMPI_MCA_pml=ob1,monitoring mpi_launcher openmpi4 "$1"
    MPIRUN+=("${MONITOR[@]}")
}

thermo() { sed -n '/^ *Step/,/^Loop/{/^Loop/!p}' "$1"; }

lammps() {
    need lmp "$MELT"
    monitored "$1"
    unique_copy "$(command -v lmp)"
    "${MPIRUN[@]}" "$PROGRAM" -in "$MELT" -log untraced -screen none </dev/null
    rm mon.*
    traced_by first "$1" "$PROGRAM" -in "$MELT" -log log -screen none
    equals_monitoring "$1"
    (($(thermo log | wc -l) > 5))
    diff <(thermo untraced) <(thermo log)
}

hpcc_equals_monitoring() {
    need hpcc "$HPCC_INPUT"
    monitored "$1"
    sed "s/^[0-9]* *Ns/300 Ns/; s/^[0-9]* *Ps/$(($1 / 2)) Ps/; s/^[0-9]* *Qs/2 Qs/" "$HPCC_INPUT" >hpccinf.txt
    trace_job hpcc
    assert_grep '^Success=1' hpccoutf.txt
    equals_monitoring "$1"
}

@test "LAMMPS on 2 ranks equals the monitoring, and its results are those of an untraced run" { lammps 2; }
@test "LAMMPS on 4 ranks does too" { lammps 4; }
@test "hpcc on 2 ranks equals the monitoring, with every request ended and no warning" { hpcc_equals_monitoring 2; }
@test "hpcc on 4 ranks does too" { hpcc_equals_monitoring 4; }
