# Part of shim.sh. Go names passing tests only under -v or -json, whose results it caches too.
# So a quiet `go test` runs with -v, and go_quiet.awk gives its output the quiet form again.

# Sets af_form to text, json or quiet. Fails for a call that is not to be counted.
go_form() {
    af_verbose='' af_json='' af_packages=''
    while [ $# -gt 0 ]; do
        af_flag=${1#-} af_flag=${af_flag#-} af_flag=${af_flag#test.}
        case $1 in -*) ;; *) af_packages=yes af_flag='' ;; esac
        case $af_flag in
        args) break ;;
        c | c=true | n | h | help | list | list=* | bench | bench=* | fuzz | fuzz=*) return 1 ;;
        count=0 | v=false | v=0) return 1 ;;
        v | v=*) af_verbose=yes ;;
        json | json=true) af_json=yes ;;
        json=*) af_json='' ;;
        '' | *=* | a | x | race | msan | asan | cover | short | failfast | fullpath | benchmem) ;;
        work | trimpath | modcacherw | linkshared | buildvcs | artifacts) ;;
        *) case ${2--} in -*) ;; *) shift ;; esac ;; # Its value is no package.
        esac
        shift
    done
    af_form=quiet
    [ -z "$af_verbose" ] || af_form=text
    [ -z "$af_json" ] || af_form=json
}

go_output() {
    if [ "$af_form" = quiet ]; then
        logged | LC_ALL=C awk -v packages="$af_packages" -f "$af_folder/shell/go_quiet.awk"
    else
        logged
    fi
}

go_test() {
    # -C must be the first flag, and may stand on either side of `test`.
    af_dir='' af_command=''
    while [ $# -gt 0 ]; do
        case $af_command:$1 in
        *:-C | *:--C) [ $# -gt 1 ] || return; af_dir=$2; shift ;;
        *:-C=* | *:--C=*) af_dir=${1#*=} ;;
        :test) af_command=test ;;
        *) break ;;
        esac
        shift
    done
    [ -n "$af_command" ] || return
    leave_path # Go's cache knows the variables that a test reads.
    set -f
    go_form $("$af_real" env GOFLAGS 2>/dev/null) "$@" && new_log go || return
    unset AGENTFLOW_COUNT
    [ "$af_form" != quiet ] || set -- -v "$@"
    if [ "$af_form" = json ]; then echo json; else echo text; fi >"$af_log"
    watch 1 go_output "$af_real" test ${af_dir:+"-C=$af_dir"} "$@"
    leave
}

go_test "$@"
