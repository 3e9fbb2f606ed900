#!/bin/sh
# Cargo starts this as the runner of each test program, and as rustdoc. It logs their output.
af_folder=${0%/bin/*} af_source=''

if [ "${0##*/}" = agentflow-rustdoc ]; then
    af_real=${CARGO%/*}/rustdoc
    [ -x "$af_real" ] || af_real=rustdoc
    set -- "$af_real" "$@"
    case " $* " in *' --test '*) ;; *) exec "$@" ;; esac
else
    # The first file that a program was built from is the root of its target.
    { read -r af_source <"$1.d"; } 2>/dev/null
    af_source=${af_source#*: }
    af_source=${af_source%%.rs *} af_source=${af_source%.rs}.rs
fi
[ "${AGENTFLOW_COUNT-}" = "$af_folder/cargo" ] || exec "$@"
unset AGENTFLOW_COUNT RUSTDOC AGENTFLOW_RUNNERS $AGENTFLOW_RUNNERS

. "$af_folder/shell/watch.sh"
new_log libtest || exec "$@"
printf '%s\t%s\n' "${CARGO_PKG_NAME-}" "$af_source" >"$af_log"

quietly() {
    logged | LC_ALL=C awk -f "$af_folder/shell/libtest_quiet.awk"
}

# A format outweighs --quiet. A program with a harness of its own keeps its arguments.
af_filter=logged
case " $* " in
*' --format'*) ;;
*' -q '* | *' --quiet '*)
    if [ -z "$af_source" ]; then
        af_filter=quietly && set -- "$@" --test-args --format=pretty
    elif grep -q RUST_TEST_THREADS "$1"; then
        af_filter=quietly af_real=$1 && shift && set -- "$af_real" --format=pretty "$@"
    fi
    ;;
esac
watch 1 "$af_filter" "$@"
printf '\n\texit\t%s\n' "$af_status" >>"$af_log"
leave
