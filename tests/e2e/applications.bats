#!/usr/bin/env bats
# Real applications, against Open MPI's own monitoring of the same run.
load exact

# Without the tuned algorithms, the sends inside Alltoall count as the application's.
MONITOR=(--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 --mca pml_monitoring_filename mon
    --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_alltoall_algorithm 2
    --mca coll_tuned_alltoallv_algorithm 2)
MELT=/usr/share/lammps/examples/melt/in.melt
HPCC_INPUT=/usr/share/doc/hpcc/examples/_hpccinf.txt

monitored() {
    need root openmpi4
    OMPI_MCA_pml=ob1,monitoring mpi_launcher openmpi4 "$1"
    MPIRUN+=("${MONITOR[@]}")
}

# Both as "source destination bytes messages". A Sendrecv's send is its first row.
equals_monitoring() {
    awk '$1 == "E" { print $2, $3, $4, $6 }' mon.*.prof | sort >monitored
    awk 'FNR == 1 { last = -1 }
        ($2 ~ /^MPI_(I?[SsBbRr]?send|Send)$/ || $2 ~ /Sendrecv/ && $1 != last) && $11 >= 0 {
            bytes[$10 " " $11] += $14; count[$10 " " $11]++ }
        { last = $1 }
        END { for (pair in count) printf "%s %.0f %d\n", pair, bytes[pair], count[pair] }' \
        out/mpi_trace_[0-9]*.log | sort >traced
    (($(wc -l <monitored) >= $1))
    diff monitored traced
    assert_equal "$(awk '$5 == 999' out/mpi_trace_[0-9]*.log | head -n 3)" ""
    no_alarm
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
