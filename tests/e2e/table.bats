#!/usr/bin/env bats
# functions.def against what each library exports and declares.
load exact

check_table() {
    "$ROOT/tests/e2e/check_table.py" "${1:-$ROOT/userspace/mpi/functions.def}" "$ROOT/tests/e2e/left_out.txt" \
        symbols header
}

table_fits() {
    need "$1"
    mpi_flags "$1"
    gcc -E -P "${MPI_CFLAGS[@]}" - <<<'#include <mpi.h>' >header
    nm -D "$(mpi_library_file "$1")" >symbols
    run -0 check_table
    assert_equal "$(documented "$1" table)" "$output"
}

@test "Open MPI 4: each function is traced with the right arguments, or left out on purpose" { table_fits openmpi4; }
@test "Open MPI 5: each function is traced with the right arguments, or left out on purpose" { table_fits openmpi5; }
@test "MPICH 4: each function is traced with the right arguments, or left out on purpose" { table_fits mpich4; }
@test "MPICH 5: each function is traced with the right arguments, or left out on purpose" { table_fits mpich5; }
@test "Intel MPI: each function is traced with the right arguments, or left out on purpose" { table_fits intelmpi; }
@test "standard ABI: each function is traced with the right arguments, or left out on purpose" { table_fits abi; }

@test "a missing function and swapped arguments are noticed" {
    table_fits openmpi4
    sed '/ Waitany,/d; / Send,/s/ntdgc/ntgdc/' "$ROOT/userspace/mpi/functions.def" >wrong.def
    run -1 check_table wrong.def
    assert_match "$output" "Send: 'g' does not fit int dest.*Waitany is neither traced"
}
