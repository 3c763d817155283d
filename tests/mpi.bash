# Building and launching programs on each MPI library. Plain bash, for the tests and the benchmarks.
# shellcheck shell=bash disable=SC2034  # the variables are for those who source this file

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TEST_PREFIX=${MPITRACE_TEST_PREFIX:-/opt/mpitrace-test}
LIBRARIES=(openmpi4 openmpi5 mpich4 mpich5 intelmpi abi)
DEBIAN_LIB=/usr/lib/$(uname -m)-linux-gnu
DEBIAN_MPICH_INCLUDE=/usr/include/$(uname -m)-linux-gnu/mpich

# mpi_library_file LIBRARY: prints the path of its shared object.
mpi_library_file() {
    case $1 in
    openmpi4) echo "$DEBIAN_LIB/openmpi/lib/libmpi.so" ;;
    mpich4) echo "$DEBIAN_LIB/libmpich.so" ;;
    abi) echo "$TEST_PREFIX/mpich5/lib/libmpi_abi.so" ;;
    *) echo "$TEST_PREFIX/$1/lib/libmpi.so" ;;
    esac
}

# mpi_flags LIBRARY [fortran]: sets the arrays MPI_CFLAGS and MPI_LIBS.
# Intel's package has no headers, and gfortran 12 cannot read MPICH 5's modules: both borrow MPICH 4's.
mpi_flags() {
    local folder fortran
    folder=$(dirname "$(mpi_library_file "$1")")
    MPI_LIBS=(-L"$folder" "-Wl,-rpath,$folder" "-Wl,--allow-shlib-undefined")
    case $1 in
    openmpi4) MPI_CFLAGS=(-I"$DEBIAN_LIB/openmpi/include" -I"$DEBIAN_LIB/fortran/gfortran-mod-15/openmpi") ;;
    openmpi5 | mpich5) MPI_CFLAGS=(-I"$TEST_PREFIX/$1/include") ;;
    abi) MPI_CFLAGS=(-DMPI_ABI -I"$TEST_PREFIX/mpich5/include") ;;
    mpich4 | intelmpi) MPI_CFLAGS=(-I"$DEBIAN_MPICH_INCLUDE") ;;
    esac
    [[ $1 != mpich5 || -z ${2-} ]] || MPI_CFLAGS=(-I"$DEBIAN_MPICH_INCLUDE")
    MPI_CFLAGS+=(-DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX)
    case $1 in
    openmpi*) fortran=(-lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_mpifh) ;;
    mpich4) fortran=(-lmpichfort) ;;
    *) fortran=(-lmpifort) ;;
    esac
    [[ -z ${2-} ]] || MPI_LIBS+=("${fortran[@]}")
    case $1 in
    mpich4) MPI_LIBS+=(-lmpich) ;;
    abi) MPI_LIBS+=(-lmpi_abi) ;;
    *) MPI_LIBS+=(-lmpi) ;;
    esac
}

# mpi_program LIBRARY NAME [FLAG...]: prints the path of tests/programs/NAME.{c,cpp,F90,f90}, or of the C files
# in tests/programs/NAME/, built with -O1 -g and the FLAGs. The result is kept under build/programs/.
mpi_program() (
    local library=$1 name=$2 base=$ROOT/tests/programs/$2 sources compiler language='' output
    shift 2
    shopt -s nullglob
    sources=("$base"/*.c "$base".[c] "$base".[c]pp "$base".[Ff]90)
    case ${sources[0]-} in
    *.c) compiler=(gcc -D_GNU_SOURCE -Wno-stringop-overflow) ;;
    *.cpp) compiler=(g++) ;;
    *90) compiler=(gfortran -fallow-argument-mismatch -w) language=fortran ;;
    *) echo "no program '$name' in tests/programs" >&2 && return 1 ;;
    esac
    output=$ROOT/build/programs/$library${1:+/$(cksum <<<"$*" | cut -d' ' -f1)}/$name
    mkdir -p "${output%/*}"
    exec 9>"$output.lock"
    flock 9
    if [[ ! -e $output || -n $(find "${sources[@]}" "$base"/*.h "$ROOT"/tests/programs/*.h \
        "$ROOT/tests/mpi.bash" -newer "$output") ]]; then
        mpi_flags "$library" "$language"
        (cd "${output%/*}" && "${compiler[@]}" -O1 -g -pthread -I"$ROOT/tests/programs" "${MPI_CFLAGS[@]}" \
            -o "$output" "${sources[@]}" "$@" "${MPI_LIBS[@]}") >&2 || return
    fi
    echo "$output"
)

# mpi_launcher LIBRARY RANKS: sets the array MPIRUN, so that "${MPIRUN[@]}" PROGRAM... runs a job for at most
# MPI_TIMEOUT seconds, and MPI_ENV, which is what a program needs to run without a launcher.
mpi_launcher() {
    local home=$TEST_PREFIX/$1 launcher
    MPI_ENV=(env)
    case $1 in
    openmpi*)
        MPI_ENV+=(OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1
            OMPI_MCA_pml="${OMPI_MCA_pml:-ob1}" "OMPI_MCA_btl=self,vader,tcp" OMPI_MCA_btl_tcp_if_include=lo
            OMPI_MCA_osc=^ucx)
        launcher=("$home/bin/mpirun" --oversubscribe --bind-to none)
        [[ $1 == openmpi5 ]] || launcher[0]=mpirun.openmpi
        ;;
    mpich4) launcher=(mpiexec.mpich) ;;
    mpich5 | abi)
        MPI_ENV+=(MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=200)
        launcher=("$TEST_PREFIX/mpich5/bin/mpiexec.hydra")
        ;;
    intelmpi)
        MPI_ENV+=(I_MPI_ROOT="$home" LD_LIBRARY_PATH="$home/lib" FI_PROVIDER_PATH="$home/lib"
            I_MPI_FABRICS=shm I_MPI_PIN=0 I_MPI_THREAD_YIELD=2 I_MPI_SPIN_COUNT=1)
        launcher=("$home/bin/mpiexec.hydra")
        ;;
    *) echo "no MPI library '$1': use one of ${LIBRARIES[*]}" >&2 && return 1 ;;
    esac
    MPIRUN=(timeout -k 5 "${MPI_TIMEOUT:-120}" "${MPI_ENV[@]}" "${launcher[@]}" -n "$2")
}
