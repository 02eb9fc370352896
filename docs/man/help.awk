# Turns what `quantd COMMAND --help` prints into a subsection of the man page.

# Text that roff prints as it is, so that flags and JSON can be pasted from the page.
function literal(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/"/, "\\(dq", text)
    return "\\&" text
}

sub(/^Usage: /, "") {
    print ".SS " literal($0)
    next
}

# An option: its letter, its name, the name of its value if it takes one, and what it does.
match($0, /^  (-[^ ], )?[^ ]+ /) {
    name = substr($0, 3, RLENGTH - 3)
    rest = substr($0, RLENGTH + 1)
    match(rest, /^[^ ]*/)
    value = substr(rest, 1, RLENGTH)
    sub(/^[^ ]* +/, "", rest)
    if (name != "-h, --help")
        printf ".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", literal(name), literal(value), literal(rest)
    in_options = 1
    next
}

NF {
    if (in_options)
        print ".PP"
    in_options = 0
    print literal($0)
}
