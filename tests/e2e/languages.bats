#!/usr/bin/env bats
# One program gives the same rows in every language. The C version states them.
load exact

state_rows() {
    prepare "$1" same_c 2
    "${MPIRUN[@]}" "$PROGRAM" </dev/null
}

# speaks LIBRARY LANGUAGE...: these give the rows of C, and the table says so.
speaks() {
    local language
    need g++ gfortran
    state_rows "$1"
    for language in "${@:2}"; do
        case $language in
        c++) prepare "$1" same_cpp 2 ;;
        mpif.h) prepare "$1" same_fortran 2 ;;
        mpi) prepare "$1" same_fortran 2 -DUSE_MPI ;;
        mpi_f08) prepare "$1" same_fortran 2 -DUSE_F08 ;;
        esac
        echo "$language"
        rm -rf out
        trace_job "$PROGRAM"
        check_rows out 2 --another-run
        no_alarm
        works "$1" "$language"
    done
}

@test "Open MPI 4: C++ and Fortran" { speaks openmpi4 c++ mpif.h mpi mpi_f08; }
@test "Open MPI 5: C++ and Fortran" { speaks openmpi5 c++ mpif.h mpi mpi_f08; }
@test "MPICH 4: C++ and Fortran" { speaks mpich4 c++ mpif.h mpi mpi_f08; }
@test "MPICH 5: C++ and Fortran" { speaks mpich5 c++ mpif.h mpi mpi_f08; }
@test "Intel MPI: C++ and Fortran" { speaks intelmpi c++ mpif.h mpi; }
@test "standard ABI: C++" { speaks abi c++; }

# Debian's mpi4py is built for Open MPI 4, whose ABI Open MPI 5 keeps.
speaks_python() {
    need python:mpi4py
    state_rows "$1"
    local script=a_script_with_a_long_name_$SRANDOM.py
    cp "$ROOT/tests/programs/same_python.py" "$script"
    start_tracer attach "$script" -o out
    start_job env LD_LIBRARY_PATH="$(dirname "$(mpi_library_file "$1")")" /usr/bin/python3 "$script"
    finish "$JOB"
    finish "$TRACER"
    check_rows out 2 --another-run
    no_alarm
    assert_grep "on Open MPI v${1#openmpi}" tracer.err
    works "$1" mpi4py
}

@test "Open MPI 4: mpi4py, found by the name of its script" { speaks_python openmpi4; }
@test "Open MPI 5: mpi4py" { speaks_python openmpi5; }
