#!/usr/bin/env bats
# Probe placement on every probed function, judged by the processor and by objdump.

load helpers

check_library() {
    local file probed moved stepped name
    need "$1" objdump python3
    file=$(mpi_library_file "$1")
    LD_LIBRARY_PATH=${file%/*} "$ROOT/build/tests/probes/placement" "$file" >listing
    python3 "$ROOT/tests/probes/check_placement.py" listing >verdict
    read -r probed moved stepped <verdict
    ((probed >= 180)) || fail "only $probed functions are probed"
    [[ $1 != openmpi* ]] || ((moved > 0)) || fail "no probe was moved"
    # Only calls that are rare, or slow anyway, may be left with a single step.
    for name in $stepped; do
        assert_match "$name" '^PMPI_(Finalize|Pcontrol|Buffer_flush|File_.*)$'
    done
}

@test "placement: Open MPI 4" { check_library openmpi4; }
@test "placement: Open MPI 5" { check_library openmpi5; }
@test "placement: MPICH 4" { check_library mpich4; }
@test "placement: MPICH 5" { check_library mpich5; }
@test "placement: Intel MPI" { check_library intelmpi; }
@test "placement: the standard ABI" { check_library abi; }
