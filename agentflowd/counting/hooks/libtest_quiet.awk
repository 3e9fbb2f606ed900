# Turns the output of Rust's test harness into what it prints under --quiet.

function mark(letter) {
    printf "%s", letter
    done++
    if (++column == 87) wrap()
}

function wrap() {
    printf " %d/%d\n", done, total
    column = 0
}

/^running [0-9]+ tests?$/ && !running {
    total = $2
    done = column = 0
    running = 1
}

/^(failures:|successes:|test result: )/ { running = 0 }

# With one thread, what a test prints stands between its name and its result.
running && match($0, /test .* \.\.\. /) {
    printf "%s", substr($0, 1, RSTART - 1)
    name = substr($0, RSTART + 5, RLENGTH - 10)
    sub(/ - (should panic|compile fail|compile)$/, "", name)
    $0 = substr($0, RSTART + RLENGTH)
}

name != "" && /^(ok|FAILED|ignored(, .*)?)$/ {
    if ($0 == "FAILED") {
        if (column) wrap()
        print name " --- FAILED"
        done++
    } else mark($0 == "ok" ? "." : "i")
    name = ""
    next
}

{ print }
