"""The ways in which languages and tools state an error, whatever it is about. The first that fits a line wins."""

from slurmtui.causes.rule import ECHO, FATAL, FIRM, HINT, ROOT, SOFT, VAGUE, Rule

# Python's, Java's and JavaScript's.
NAMED = Rule("exception", ROOT, FIRM, "error|exception", pattern=r"^[\w.$]+(?:Error|Exception)(?:\(\w+\))?(?::|$)")
CAUSED_BY = Rule("exception", ROOT, FIRM, "caused by", pattern=r"^Caused by: [\w$]+\.")
# Their message is on the next line.
OPENING = Rule(
    "exception",
    ROOT,
    FATAL,
    "panicked at|terminate called after|error in|error using|error",
    pattern=r"panicked at .*:$|terminate called after"
    r"|On worker \d+:$|^(?:Error in|Caused by error).*:$|^Error using |^(?:Fatal e|E)rror:$",
)

# fmt: off
FORMS = (
    NAMED,
    CAUSED_BY,
    OPENING,
    Rule("exception", ROOT, FATAL, "exception in thread main|fortran runtime error|forrtl severe|error stop|"
         "panicked at|error load error|unbound variable|bad substitution|syntax error near|unexpected end of file|"
         "unexpected eof|the following arguments are required|error unrecognized arguments|error argument|mpi err|"
         "fatal error in pmpi|fatal error in mpi|parameter null or not set|panic runtime error|fatal python error|"
         "error in routine"),
    Rule("exception", ROOT, FATAL, "error",
         pattern=r"^ERROR: \w+(?:Error|Exception)\b|^ERROR(?: on proc \d+)?: .*:\d+\)$"),
    # R prints the same when try() catches the error, and adds "Execution halted" when nothing does.
    Rule("exception", ROOT, SOFT, "error in", pattern=r"^Error in .* : "),
    Rule("exception", ROOT, FIRM, "index exceeds|unrecognized function or variable|index in position|"
         "undefined reference|incompatible sizes|incorrect dimensions|not enough input arguments|"
         "unrecognized field name|no rule to make"),
    Rule("exception", ROOT, FIRM, "error", pattern=r"^\S+:\d+(?::\d+)?: (?:fatal )?error|^error\[E\d+\]"),
    Rule("none", HINT, SOFT, "warning|warn|info|debug|note|userwarning|futurewarning|runtimewarning|"
         "deprecationwarning",
         pattern=r"^(?!.*(?:ERROR|FATAL|NCCL WARN)).{0,120}?(?:\b(?:WARN(?:ING)?|INFO|DEBUG)\b|(?i:warning|info"
         r"|note)[:\]])|^Warning"),
    Rule("none", HINT, SOFT, "w|i", pattern=r"^[WI]\d{4} |\d: [WI] |^\[[WI][\d ]"),
    Rule("none", HINT, SOFT, "uninitialized value|isn t numeric|wide character|masks earlier|used only once"),
    Rule("exception", VAGUE, FIRM, "at", pattern=r" at \S+ line \d+(?:, <\S*> \w+ \d+)?\.$"),
    Rule("none", ECHO, FIRM, "exit|exited|exiting|exitcode|returned|status|code|rc",
         pattern=r"(?i)(?:exit(?:ed|ing)?(?: with)?(?: exit)?[ _]?(?:code|status)?|returned|with (?:status|code)"
         r"|return code|\brc)[ :=(]+-?[1-9]\d{0,2}(?:[.)]?$|\) local_rank)"),
    Rule("none", ECHO, FIRM, "make|gmake|srun|slurmstepd",
         pattern=r"^\S*make\S*: \*\*\*|^(?:srun|slurmstepd)\S* error"),
    Rule("exception", VAGUE, FIRM, "fatal|critical|abort|aborting|stop",
         pattern=r"FATAL|CRITICAL|(?<![-\w])[Ff]atal(?: error)?:|^critical |\b[Aa]borting\b|^STOP (?!0)\S"),
    Rule("exception", VAGUE, SOFT, "error|e",
         pattern=r"(?<![\w=])ERROR(?![\w=])|(?:^|[:\]*] ?)[Ee]rror(?::(?! *[-\d.e+%]+(?:$|,))|\]| (?:in|while|at"
         r"|reading) )|^\[E::"),
    Rule("exception", VAGUE, FIRM, "line", pattern=r"^\S+: line \d+: (?! *\d+ )"),
)
# fmt: on
