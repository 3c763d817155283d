#!/usr/bin/env bats
# The same programs of known traffic give exactly the expected rows on all six libraries.
load exact

# The table's lines for tests/programs/traffic say "yes" for the sections that ran, and for no others.
sections_are_documented() {
    local section
    while read -r section; do
        if grep -qx "section $section" expected.0; then
            works "$1" "$section"
        else
            assert_match "$section: $(documented "$1" "$section")" ': (n/a|-)$'
        fi
    done < <(sed -n 's/^ *{"\([^"]*\)", .*/\1/p' "$ROOT/tests/programs/traffic/main.c")
}

traffic() {
    prepare_traffic "$3" "$2"
    exact "$1" "$2" "$PROGRAM"
    sections_are_documented "$3"
    works "$3" "$1"
    [[ $3 != mpich5 ]] || every_function_is_called
}

# Those that need a second job have tests of their own, but for MPI_Comm_join.
every_function_is_called() {
    sed -n '/FN_QUIET/d; s/^FUNCTION([0-9]*, \([^,]*\),.*/MPI_\1/p' "$ROOT/userspace/mpi/functions.def" | sort >all
    assert_equal "$(awk '{ print $9 }' expected.* | sort -u | comm -23 all - | xargs)" \
        "MPI_Comm_accept MPI_Comm_connect MPI_Comm_join MPI_Comm_spawn MPI_Comm_spawn_multiple"
}

threads() {
    prepare "$1" threads 2
    traced_by run 2 "$PROGRAM"
    check_rows "${CHECK[@]}" --threads
    no_alarm
    works "$1" threads
}

scenes() {
    prepare "$1" scenes 2
    exact run 2 "$PROGRAM" huge release children
    works "$1" huge children
}

jumble() {
    prepare "$1" scenes 4
    exact run 4 "$PROGRAM" jumble
    # Of 4,800 receives, at most 1% are unknown.
    (($(awk '$18 == -1' out/mpi_trace_[0-9].log | wc -l) <= 48))
    works "$1" jumble
}

sessions_only() {
    prepare "$1" sessions_only 2
    exact run 2 "$PROGRAM"
    works "$1" sessions-only
}

@test "Open MPI 4: run, 2 ranks" { traffic run 2 openmpi4; }
@test "Open MPI 5: run, 2 ranks" { traffic run 2 openmpi5; }
@test "MPICH 4: run, 2 ranks" { traffic run 2 mpich4; }
@test "MPICH 5: run, 2 ranks" { traffic run 2 mpich5; }
@test "Intel MPI: run, 2 ranks" { traffic run 2 intelmpi; }
@test "standard ABI: run, 2 ranks" { traffic run 2 abi; }

@test "Open MPI 4: attach started first, 2 ranks" { traffic first 2 openmpi4; }
@test "Open MPI 5: attach started first, 2 ranks" { traffic first 2 openmpi5; }
@test "MPICH 4: attach started first, 2 ranks" { traffic first 2 mpich4; }
@test "MPICH 5: attach started first, 2 ranks" { traffic first 2 mpich5; }
@test "Intel MPI: attach started first, 2 ranks" { traffic first 2 intelmpi; }
@test "standard ABI: attach started first, 2 ranks" { traffic first 2 abi; }

@test "Open MPI 4: attach started late, 4 ranks" { traffic late 4 openmpi4; }
@test "Open MPI 5: attach started late, 4 ranks" { traffic late 4 openmpi5; }
@test "MPICH 4: attach started late, 4 ranks" { traffic late 4 mpich4; }
@test "MPICH 5: attach started late, 4 ranks" { traffic late 4 mpich5; }
@test "Intel MPI: attach started late, 4 ranks" { traffic late 4 intelmpi; }
@test "standard ABI: attach started late, 4 ranks" { traffic late 4 abi; }

@test "Open MPI 4: run, 4 ranks" { traffic run 4 openmpi4; }
@test "Open MPI 4: attach started first, 4 ranks" { traffic first 4 openmpi4; }
@test "Open MPI 4: attach started late, 2 ranks" { traffic late 2 openmpi4; }

@test "Open MPI 4: 8 threads that share handles and requests" { threads openmpi4; }
@test "Open MPI 5: 8 threads that share handles and requests" { threads openmpi5; }
@test "MPICH 4: 8 threads that share handles and requests" { threads mpich4; }
@test "MPICH 5: 8 threads that share handles and requests" { threads mpich5; }
@test "Intel MPI: 8 threads that share handles and requests" { threads intelmpi; }
@test "standard ABI: 8 threads that share handles and requests" { threads abi; }

@test "Open MPI 4: a message over 2 GiB, a freed request, fork and system" { scenes openmpi4; }
@test "Open MPI 5: a message over 2 GiB, a freed request, fork and system" { scenes openmpi5; }
@test "MPICH 4: a message over 2 GiB, a freed request, fork and system" { scenes mpich4; }
@test "MPICH 5: a message over 2 GiB, a freed request, fork and system" { scenes mpich5; }
@test "Intel MPI: a message over 2 GiB, a freed request, fork and system" { scenes intelmpi; }
@test "standard ABI: a message over 2 GiB, a freed request, fork and system" { scenes abi; }

@test "Open MPI 4: ignored statuses of random messages" { jumble openmpi4; }
@test "Open MPI 5: ignored statuses of random messages" { jumble openmpi5; }
@test "MPICH 4: ignored statuses of random messages" { jumble mpich4; }
@test "MPICH 5: ignored statuses of random messages" { jumble mpich5; }
@test "Intel MPI: ignored statuses of random messages" { jumble intelmpi; }
@test "standard ABI: ignored statuses of random messages" { jumble abi; }

@test "Open MPI 5: a session without MPI_Init" { sessions_only openmpi5; }
@test "MPICH 4: a session without MPI_Init" { sessions_only mpich4; }
@test "MPICH 5: a session without MPI_Init" { sessions_only mpich5; }
@test "Intel MPI: a session without MPI_Init" { sessions_only intelmpi; }
@test "standard ABI: a session without MPI_Init" { sessions_only abi; }

@test "ranks that meet through a port" {
    prepare openmpi4 scenes 2
    exact run 2 "$PROGRAM" ports
}

@test "a spawned process is a job of its own, and has no world rank in its parent's" {
    local library
    for library in openmpi4 mpich5; do
        prepare "$library" spawn 2
        exact run 2 "$PROGRAM"
        assert_equal "$(awk '$2 == "MPI_Recv" { print $8, $10, $11 }' out/*/mpi_trace_0.log | xargs)" "0 -1 0 0 -1 0"
    done
}

@test "over UCX, OFI and TCP an ignored status is right or unknown, never a guess" {
    prepare openmpi5 scenes 2
    exact run 2 env OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any UCX_TLS=self,sm \
        "$PROGRAM" short-jumble ring
    prepare openmpi4 scenes 2
    exact run 2 env OMPI_MCA_btl=self,tcp OMPI_MPI_THREAD_LEVEL=3 "$PROGRAM" short-jumble ring
    prepare mpich4 scenes 2
    exact run 2 env MPIR_CVAR_NOLOCAL=1 UCX_TLS=self,sm "$PROGRAM" short-jumble ring
    prepare intelmpi scenes 2
    exact run 2 env I_MPI_FABRICS=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo "$PROGRAM" short-jumble ring
}

@test "12 ranks, whose communicators take each library's other encodings" {
    local library
    for library in openmpi4 mpich4 mpich5 intelmpi; do
        prepare_traffic "$library" 12
        # As on a large job, Open MPI then keeps no descriptor of a peer until it is contacted.
        exact run 12 env OMPI_MCA_mpi_add_procs_cutoff=0 "$PROGRAM" communicators
    done
}

@test "the checker notices a wrong value, a missing row, a changed layout and a wrong summary" {
    prepare openmpi4 scenes 2
    exact run 2 "$PROGRAM" ring
    local change
    for change in '4s/ 16 / 17 /' 5d '3s/ $//' '6s/ 0\.\([0-9]\{6\}\) / 9.\1 /'; do
        rm -rf wrong && cp -r out wrong
        sed -i "$change" wrong/mpi_trace_1.log
        run -1 check_rows wrong 2
    done
    sed -i '2s/ 56\t/ 57\t/' out/mpi_trace_task_*.log
    run -1 check_rows out 2
    assert_match "$output" 'TotalBytes is 57, not 56'
}
