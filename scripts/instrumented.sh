# For scripts/sanitize and scripts/fuzz: builds of the tests with sanitizers.

export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1

# set_up FOLDER OPTION...
set_up() {
  [[ -e $1/build.ninja ]] ||
    meson setup "$@" -Dcuda13="$PWD/.deps/cuda13" -Dtools="$PWD/.deps/tools/nvidia/cu13" \
      -Dtests=true -Db_lundef=false >/dev/null
}

# set_up_with_clang FOLDER OPTIMIZATION: ASan, UBSan, libstdc++'s own checks and libFuzzer's coverage.
set_up_with_clang() {
  CC=clang-19 CXX=clang++-19 set_up "$1" -Doptimization="$2" -Db_sanitize=address,undefined \
    -Dfuzz=true -Dcpp_args='-fsanitize=fuzzer-no-link -D_GLIBCXX_ASSERTIONS -Wno-deprecated-declarations' \
    -Dcpp_link_args=-fsanitize=fuzzer-no-link
}
