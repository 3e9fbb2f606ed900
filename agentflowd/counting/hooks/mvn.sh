# Part of shim.sh. Maven writes no report when it finds no test or cannot compile, so its
# output is kept to tell those runs from ones that were not meant to test.

maven_test() {
    af_form=build
    for af_word; do
        case $af_word in
        test | -Dtest=*) af_form=test ;;
        -h | --help | -v | --version) return ;;
        esac
    done
    grep -Eqs 'disableXmlReport|reportsDirectory' pom.xml && af_form=build
    new_log maven || return
    echo "$af_form" >"$af_log"
    unset AGENTFLOW_COUNT
    watch 1 logged "$af_real" "$@"
    leave
}

maven_test "$@"
