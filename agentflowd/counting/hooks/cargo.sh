# Part of shim.sh. Cargo's output does not say which package a test program is of, and under -q
# names no test. So Cargo is made to start each such program, and rustdoc, through libtest.sh.

cargo_runs_tests() {
    af_command=''
    for af_word; do
        case $af_command:$af_word in
        *:--no-run | *:--list | *:-h | *:--help | *:--config* | *:--target | *:--target=*) return 1 ;;
        :test | :t) af_command=test ;;
        :[+-]* | :always | :never | :auto | test:*) ;;
        *) return 1 ;;
        esac
    done
    [ -n "$af_command" ]
}

# The project's own runner, rustdoc or target must stand.
cargo_is_set_up_otherwise() {
    env | grep -Eq '^(CARGO_TARGET_.*_RUNNER|CARGO_BUILD_(TARGET|RUSTDOC)|RUSTDOC)=' && return
    af_place=$(pwd -P)/
    set -- "${CARGO_HOME:-$HOME/.cargo}/config" "${CARGO_HOME:-$HOME/.cargo}/config.toml"
    while [ -n "$af_place" ]; do
        af_place=${af_place%/*}
        set -- "$@" "$af_place/.cargo/config" "$af_place/.cargo/config.toml"
    done
    grep -Eqs '^([^#]*[ .{,"])?(runner|rustdoc|target|include)"? *=' "$@"
}

cargo_test() {
    cargo_runs_tests "$@" && ! cargo_is_set_up_otherwise || return
    case $(uname -m) in
    x86_64) af_machine=X86_64 ;;
    arm64 | aarch64) af_machine=AARCH64 ;;
    *) return ;;
    esac
    new_log cargo || return
    # Cargo splits a runner at spaces. A build script may run again whenever PATH differs.
    case $af_folder in
    *[[:space:]]*) af_place='' ;;
    *) af_place=$af_folder/bin/ && leave_path ;;
    esac
    export AGENTFLOW_COUNT="$af_folder/cargo" RUSTDOC="${af_place}agentflow-rustdoc"
    export AGENTFLOW_RUNNERS=''
    for af_word in UNKNOWN_LINUX_GNU UNKNOWN_LINUX_MUSL APPLE_DARWIN; do
        af_word=CARGO_TARGET_${af_machine}_${af_word}_RUNNER
        export "$af_word=${af_place}agentflow-libtest" AGENTFLOW_RUNNERS="$AGENTFLOW_RUNNERS $af_word"
    done
    watch 2 logged "$af_real" "$@"
    leave
}

cargo_test "$@"
