#!/bin/sh
# Stands first on PATH under a program's name, and starts the real one.
# Its variables have a prefix, since an assignment would change an exported one of the same name.
af_folder=${0%/bin/*} af_name=${0##*/}

# Only what follows this folder is searched: a version manager's shim before it may have led here.
af_real='' af_rest=:$PATH:
af_rest=${af_rest#*:"$af_folder"/bin:}
while [ -n "$af_rest" ] && [ -z "$af_real" ]; do
    af_place=${af_rest%%:*} af_rest=${af_rest#*:}
    af_file=${af_place:-.}/$af_name
    [ -f "$af_file" ] && [ -x "$af_file" ] && ! [ "$af_file" -ef "$0" ] && af_real=$af_file
done
if [ -z "$af_real" ]; then
    echo "$af_name: not found" >&2
    exit 127
fi

# A version manager's shim that looks along PATH for the system's program would come back here.
leave_path() {
    af_rest=:$PATH:
    while case $af_rest in *:"$af_folder"/bin:*) ;; *) false ;; esac; do
        af_rest=${af_rest%%:"$af_folder"/bin:*}:${af_rest#*:"$af_folder"/bin:}
    done
    af_rest=${af_rest#:}
    PATH=${af_rest%:}
}
if [ "${AGENTFLOW_SHIM-}" = "$$ $af_real" ]; then
    leave_path
fi

if [ "${AGENTFLOW_COUNT-}" = "$af_folder" ]; then
    case $af_name in
    go | cargo | mvn)
        . "$af_folder/shell/watch.sh"
        . "$af_folder/shell/$af_name.sh"
        ;;
    node) . "$af_folder/shell/node.sh" ;;
    *) # `PYTHONPATH=src pytest` has dropped the hook.
        case :${PYTHONPATH-}: in
        *:"$af_folder"/python:*) ;;
        *) export PYTHONPATH="$af_folder/python${PYTHONPATH:+:$PYTHONPATH}" ;;
        esac
        ;;
    esac
fi
export AGENTFLOW_SHIM="$$ $af_real"
exec "$af_real" "$@"
