# What the shell hooks share.

# Makes an empty log with the suffix $1, and names it in af_log.
new_log() {
    af_log=$(mktemp "$af_folder/XXXXXXXX" 2>/dev/null) && mv "$af_log" "$af_log.$1" && af_log=$af_log.$1
}

logged() {
    tee -a "$af_log"
}

# Runs a command with its stream number $1 passed through the function $2, and sets af_status.
watch() {
    af_stream=$1 af_filter=$2
    shift 2
    mkfifo "$af_log.pipe" 2>/dev/null || { rm -f "$af_log"; exec "$@"; }
    "$af_filter" <"$af_log.pipe" >&"$af_stream" &
    af_reader=$!
    # The shell's own word on a crash is not the command's output.
    { (exec 2>&9 9>&-; eval "exec $af_stream>\"\$af_log.pipe\""; exec "$@"); } 9>&2 2>/dev/null
    af_status=$?
    # A process that a test left behind may hold the pipe open for ever.
    trap : USR1
    (sleep 1 && kill -USR1 $$) >/dev/null 2>&1 &
    wait "$af_reader"
    kill $! 2>/dev/null
}

# Ends as the watched command did.
leave() {
    case $af_status in 132 | 134 | 135 | 136 | 137 | 139) kill -$((af_status - 128)) $$ ;; esac
    exit "$af_status"
}
