# Turns the output of `go test -v` into that of `go test`.
# `packages` is set when the command names some: then Go shows nothing of one that passes.

function show(text) {
    if (packages) held[count++] = text
    else printf "%s", text
}

function release(    i) {
    for (i = 0; i < count; i++) printf "%s", held[i]
    count = 0
}

/^(ok  |FAIL|\?   )\t/ || /^\t[^\t]+\t\tcoverage: / || (/^FAIL$/ && !begun) {
    if (/^FAIL/) release()
    print
    fflush()
    count = begun = 0
    test = ""
    split("", logged)
    split("", lines)
    next
}

!/^    / && match($0, /=== (RUN  |PAUSE|CONT |NAME |ATTR ) /) {
    show(substr($0, 1, RSTART - 1))
    split(substr($0, RSTART + RLENGTH), words, " ")
    test = words[1]
    known[test] = begun = 1
    next
}

match($0, /--- (PASS|FAIL|SKIP): [^ ]+ \([0-9.]+s\)$/) {
    before = substr($0, 1, RSTART - 1)
    split(substr($0, RSTART), words, " ")
    name = words[3]
    if (name in known) {
        indent = before ~ /^ *$/ && name ~ /\// ? before : ""
        if (words[2] == "FAIL:") {
            show($0 "\n")
            for (i = 0; i < lines[name]; i++) show(indent logged[name, i] "\n")
        } else if (indent == "") show(before)
        lines[name] = 0
        test = ""
        next
    }
}

/^    / && test != "" {
    logged[test, lines[test]++] = $0
    next
}

{ show($0 "\n") }

END { release() }
