"""The messages that name a cause, whichever program prints them. The first rule that fits a line wins."""

from slurmtui.causes.rule import (
    ECHO,
    FATAL,
    FIRM,
    HINT,
    ROOT,
    SETUP,
    SOFT,
    STAGE,
    SYMPTOM,
    VAGUE,
    VERDICT,
    WRAPPER,
    Rule,
)

_INTERPRETERS = ("python", "Rscript", "julia", "matlab", "java", "mpirun", "mpiexec", "srun", "torchrun")
_SHORTEST_TO_MISSPELL = 6  # One slip turns a shorter name into some other command, as srun into run.


def _spellings(name: str) -> list[str]:
    """The name, and what it becomes when two letters are swapped, or one is left out or doubled."""
    spellings = [name]
    for at in range(len(name)):
        before, letter, after = name[:at], name[at], name[at + 1 :]
        spellings.append(before + after[:1] + letter + after[1:])
        if len(name) >= _SHORTEST_TO_MISSPELL:
            spellings += [before + after, before + letter + letter + after]
    return spellings


_INTERPRETER = "|".join(dict.fromkeys(spelling for name in _INTERPRETERS for spelling in _spellings(name)))

# fmt: off
# How most compiled programs stop once they have stated their error.
ABORTED = Rule("crash", SYMPTOM, FATAL, "sigabrt|core dumped|aborted|abort trap|fatal error has been detected|"
               "exit code|exitcode", "aborted",
               pattern=r"SIGABRT|core dumped|\d Aborted|: Aborted|\(Aborted|^Aborted$|Abort trap|Java Runtime"
               r"|(?i:exit ?code)\W{1,4}(?:134|-6)\b")
# What a healthy script may well end on.
TIDYING = Rule("missing-file", VAGUE, SOFT, "no such file", pattern=r"^(?:/\S*/)?(?:rm|rmdir|ls|du|find|chmod): ")

TOPICS = (
    # Alarming, and printed by healthy jobs.
    Rule("none", HINT, SOFT, "could not load dynamic library|unable to register|could not find tensorrt|dl error|"
         "setting tmpdir to|unable to create tmpdir|going to tmp instead|cannot be preloaded|"
         "unable to initialize backend|no version information available|exceptions are signalling|net plugin|"
         "tuner plugin|cannot change locale|dependency resolver does not|step creation temporarily disabled|"
         "step creation still disabled|failed call to cuinit|error initializing an openfabrics device|orte error log|"
         "pmix error|tput|stty|unable to unlink domain socket|unable to remove|unable to destroy container|"
         "error while calling w b|wandb network error|lnsrch|job control|memory limit at some point|retrying in"),
    Rule("none", HINT, SOFT, "cgroup|xcgroup|is a lwp|acct gather|jobacct gather",
         pattern=r"^slurmstepd\S* error: \S{0,40}(?:cgroup|_lwp|acct_gather)"),
    Rule("none", HINT, SOFT, "spank|ignored|file exists",
         pattern=r"spank: \S+ Plugin file not found|\(ignored\)$|: ignored\.$|^(?:mkdir|ln): .*File exists"),

    # They pass on an exception, which is printed in full below them.
    Rule("exception", WRAPPER, FATAL, "in dataloader worker process|raytask error|graph execution error|"
         "exceptiongroup", pattern=r"Caught \w+ in|RayTaskError|execution error:$|ExceptionGroup: "),

    # Slurm, and the tools that pass on its signals.
    # PyTorch quotes a worker's own traceback after this.
    Rule("exception", WRAPPER, FATAL, "in replica|in dataloader worker process", pattern=r"Caught \w+ in "),

    Rule("time-limit", VERDICT, FATAL, "due to time limit|this job is timed out|has timed out and|"
         "job killed walltime|exceeded its time limit|timed out and not checkpointable", "time limit"),
    Rule("preempted", VERDICT, FATAL, "due to preemption|this job is preempted|has been preempted", "preempted"),
    Rule("node-failure", VERDICT, FATAL, "due to node failure|node failure on", "node failure"),
    Rule("host-oom", VERDICT, FATAL, "oom kill event|oom kill events|exceeded job memory limit|"
         "exceeded step memory limit|exceeded memory limit|task out of memory|tasks out of memory|"
         "exceeded virtual memory limit", "out of memory"),
    Rule("time-limit", VERDICT, FATAL, "status is timeout|state timeout", "time limit", pattern=r"TIMEOUT"),
    Rule("node-failure", VERDICT, FATAL, "status is node fail|state node fail", "node failure", pattern=r"NODE_FAIL"),
    Rule("preempted", VERDICT, FATAL, "status is preempted|state preempted", "preempted", pattern=r"PREEMPTED"),
    Rule("preempted", ROOT, FATAL, "due to job requeue", "requeued"),
    Rule("cancelled", ROOT, FATAL, "cancelled at", "cancelled", pattern=r"\bJOB \d"),
    Rule("none", ECHO, FATAL, "due to task failure|process killed sigterm"),
    Rule("cancelled", WRAPPER, FATAL, "cancelled at|force terminated job|has been revoked|keyboardinterrupt",
         "cancelled"),
    Rule("node-failure", ROOT, FATAL, "lost communication with a remote daemon|unexpectedly failed after launch|"
         "missed too many heartbeats|nodedied error|machine check|mce hardware error|kernel panic|node not responding",
         "node failure"),
    Rule("disk-full", ROOT, FIRM, "disk quota exceeded|quota exceeded|edquot", "disk quota exceeded",
         pattern=r"(?i)dis[kc]|edq"),
    Rule("host-oom", ROOT, FIRM, "insufficient shared memory|out of shared memory", "out of shared memory"),
    Rule("disk-full", ROOT, FIRM, "no space left|enospc|disk is full|disk full|not enough free disk space|"
         "insufficient disk space|not enough disk space|storagefull|not enough space on", "disk full"),
    Rule("disk-full", ROOT, FIRM, "file size limit|file too large", "file size limit exceeded"),
    Rule("disk-full", SYMPTOM, FIRM, "pytorchstreamwriter failed writing|unexpected pos",
         "a file could not be written"),

    # Containers. Their wrappers speak first, and the reason follows.
    Rule("container", SYMPTOM, FATAL, "pyxis child|pyxis failed|pyxis couldn t|pyxis container start failed|"
         "pyxis printing|spank pyxis so"),
    Rule("container", ROOT, FATAL, "pyxis|enroot|nvidia container cli|apptainer|singularity|shifter|podman|docker|"
         "ch run",
         pattern=r"(?i)(?:pyxis|enroot-\w+|container-cli|ch-run\S*|docker|shifter): .*(?:error|fail|no such|denied)"
         r"|error: pyxis:(?!\s*\[(?:INFO|WARN))"),
    Rule("missing-software", ROOT, FATAL, "executable file not found"),
    Rule("container", ROOT, FATAL, "container creation failed|could not open image|failed to pull image|oci runtime|"
         "error response from daemon|unable to handle docker|manifest unknown|pull access denied|while making image|"
         "connect to the docker daemon|failed to create user namespace|image format not recognized|"
         "error pulling image|failed to pull singularity image|while performing build|failed to mount squashfs|"
         "failed to lookup image|unknown image format"),
    Rule("container", ROOT, FATAL, "fatal", pattern=r"^FATAL: {3}"),

    # GPUs. An illegal access or a device-side assert is the program's own fault, and so an exception.
    Rule("gpu-fault", ROOT, FATAL, "uncorrectable ecc|over nvlink or a hardware error|ecc uncorrectable|"
         "eccuncorrectable|double bit ecc|uncorrectable nvlink|nvlink uncorrectable|gpu is lost|fallen off the bus|"
         "nvrm xid|gpu requires reset|unable to determine the device handle|gpu hang|hw exception|uncontained ecc|"
         "contained ecc"),
    Rule("gpu-fault", ROOT, FIRM, "unspecified launch failure|busy or unavailable|cuda unknown error|"
         "cuda error unknown|cuda error launch failed|system not yet initialized|driver library version mismatch|"
         "ecc error|xid error|couldn t communicate with the nvidia driver|failed to initialize nvml|"
         "cuda driver initialization failed|launch timed out|memory access fault by gpu|no devices were found|"
         "cuda error system not ready"),
    Rule("launch", SYMPTOM, FIRM, "no cuda gpus are available|no cuda capable device|found no nvidia driver|"
         "no hip gpus are available|cuda error no device", "no GPU is visible"),
    Rule("launch", ROOT, FIRM, "invalid device ordinal|duplicate gpu detected"),
    Rule("gpu-oom", ROOT, FIRM, "cuda out of memory|hip out of memory|cuda error out of memory|out of gpu memory|"
         "oom when allocating|status alloc failed|error memoryallocation|cuda oom|gpu out of memory|"
         "out of device memory|no available memory for the cache blocks|available kv cache memory|stored in kv cache|"
         "error outofmemory|free memory on device|not enough gpu memory|insufficient gpu memory", "GPU out of memory"),
    Rule("gpu-oom", ROOT, FIRM, "out of memory|outofmemory error|failed to allocate|resourceexhausted error",
         "GPU out of memory", pattern=r"(?i)cuda|gpu|cupy|\bhip|xla|resource_?exhausted|torch\.OutOf|nccl|device|vram"),

    Rule("host-oom", ROOT, FIRM, "unable to allocate|failed to allocate|cannot allocate|could not allocate",
         "out of memory", pattern=r"allocate \d"),
    Rule("host-oom", ROOT, FIRM, "out of memory|outofmemory error|memory error|arraymemory error|bad alloc|enomem|"
         "cannot allocate memory|can t allocate memory|cannot allocate vector|could not allocate memory|"
         "unable to allocate memory|failed to allocate memory|running low on memory|memory exhausted|"
         "insufficient virtual memory|insufficient memory|not enough memory|allocation would exceed memory|"
         "memory allocation of|memory allocation failed|vector memory limit|could not reserve enough space|"
         "malloc failed|oom killed|exceeds maximum array size|due to memory pressure|error allocating bytes|"
         "memory allocation error|error allocating memory|allocation of memory|not enough ram|memory alloc failed",
         "out of memory"),

    # Starting the job or its processes.
    Rule("missing-software", ROOT, FATAL, "unable to find the specified executable|"
         "could not access or execute an executable|execvp error|unable to access executable"),
    Rule("launch", ROOT, FATAL, "container p join|container g join|slurm script",
         pattern=r"container_[pg]_join|execve\(\): \S+slurm_script: No such"),
    Rule("launch", ROOT, FATAL, "batch job submission failed|unable to create step|unable to create job step|"
         "unable to allocate resources|task launch for|application launch failed|not enough slots available|"
         "not built with slurm s pmi|direct launched using srun|invalid generic resource|cpu binding outside of job|"
         "unable to satisfy cpu bind|invalid mpi type|invalid mpi plugin|cannot find mpi plugin|job credential|"
         "unable to confirm allocation|more processes than cpus|all nodes which are allocated|invalid partition|"
         "could not open stdout file|could not open stderr file|unable to bootstrap|pmi init|unable to run bstrap|"
         "unable to reliably start|attempt to run as root|could not find submitted jobs|requested more processes"),
    Rule("launch", ROOT, FATAL, "sbatch|srun|salloc|mpirun|mpiexec|torchrun",
         pattern=r"^(?:sbatch|salloc): error|^\w+: (?:fatal|(?i:error: )?(?i:unrecognized|invalid|unknown))"),
    Rule("launch", ROOT, FIRM, "error initializing torch distributed using env|in slurm does not match"),
    Rule("launch", SYMPTOM, FIRM, "failed to retrieve job id|error occurred in mpi init|fatal error in pmpi init|"
         "fatal error in mpi init|failed to invoke spank|prolog failed|job launch failed"),

    Rule("permission", ROOT, FIRM, "permission denied|permission error|permissiondenied|operation not permitted|"
         "read only file system|accessdenied|access denied|eacces|unauthorized|gated repo|gatedrepo error|"
         "error forbidden|notwritable error|is not writable|authentication failed|api key not configured|"
         "invalid api key|invalid credentials|invalid token"),
    Rule("permission", ROOT, FIRM, "license|licence",
         pattern=r"(?i)licen[cs]e (?:is |has |file )?(?:invalid|expired|does not)|(?:invalid|no valid) licen[cs]e"),

    # Setting up the environment.
    Rule("missing-software", SETUP, FIRM, "lmod has detected the following error|unable to locate a modulefile|"
         "module s are unknown|cannot be loaded as requested|could not find conda environment|"
         "environmentnamenotfound|environmentlocationnotfound|not a conda environment|conda init|"
         "shell not initialized|has not been properly configured"),
    Rule("missing-software", SETUP, FIRM, "no such file|not found",
         pattern=r"(?:\bactivate|conda\.sh|bashrc|\b(?:module|ml|conda|source|nvidia-smi)): (?:No such|command not"
         r"|not f)"),
    Rule("missing-file", SETUP, FIRM, "cd|pushd", pattern=r"\b(?:cd|pushd): .{0,300}(?:No such|can't cd)"),

    # A script that cannot start its interpreter or launcher has done nothing, whatever it says next.
    # Any other missing command may have been a side step. So may `script`, which is no slip for Rscript.
    Rule("missing-software", ROOT, FATAL, "command not found",
         pattern=rf": (?!script:)(?:{_INTERPRETER})[\d.]*: command not found"),
    Rule("missing-file", ROOT, FATAL, "can t open file", pattern=r"python[\d.]*: can't open file"),

    Rule("missing-software", ROOT, FATAL, "error while loading shared libraries|"
         "symbol lookup error|could not find or load main class|unsupportedclassversion error|in inc|bad interpreter"),
    Rule("missing-software", ROOT, FIRM, "command not found|no module named|modulenotfound error|import error|"
         "no package called|cannot open shared object file|undefined symbol|prefix does not exist|no prefix found|"
         "classnotfound exception|noclassdeffound error|unsatisfiedlink error|not found in current path|"
         "does not seem to be installed|required file not found|no matching distribution|satisfies the requirement|"
         "packagesnotfound error|packagenotfound error|distributionnotfound|driver version is insufficient|"
         "no kernel image is available|driver on your system is too old|not compiled with cuda|exec format error|"
         "not found required by|namespace load failed|unable to load shared object|cannot find l|cannot run program|"
         "undefined function|license checkout failed|license manager error|could not be loaded|is not installed|"
         "nothing provides"),
    Rule("missing-software", ROOT, FIRM, "no such file|not found|cannot find",
         pattern=r"execve\(\)|^(?:/usr/bin/)?env: |fatal error: \S+\.h|: \d+: \S+: not found$"
         r"|exec: \S+ not found|cannot find -l|line \d+: \S*/bin/\S+ No such"),
    TIDYING,
    Rule("missing-file", ROOT, FIRM, "no such file|filenotfound error|filenotfound exception|nosuchfile exception|"
         "enoent|file not found|unable to access jarfile|missinginput exception|missing input files|"
         "cannot change working directory|not a directory|unable to find file|path does not exist|"
         "file does not exist|no files found|directory does not exist|no files match|cannot find file|"
         "could not find file|missingconfig exception|index file found|no file found|invalid path|nonexistent file|"
         "directory nonexistent"),
    Rule("missing-file", ROOT, SOFT, "does not exist|doesn t exist|not found|cannot open|could not open|can t open|"
         "failed to open|unable to open|couldn t open|error opening|cannot find|can t find|could not find|"
         "couldn t find|unable to find|could not be opened|could not be found|could not create output",
         pattern=r"(?i)^(?!.* the connection).*?(?:(?:file|directory|folder|\bpath)\b|\w/\w|for reading"
         r"|open\w* \S{1,200}\.\w)"),
    Rule("missing-file", ROOT, SOFT, "invalid", pattern=r"(?i)invalid (?:\w+ )?(?:file ?path|directory)"),

    # A broken link is a root. A peer that went away is more often a symptom of its death.
    Rule("network", ROOT, FATAL, "got completion|transport retry count exceeded|retry exceeded error|retry exc err|"
         "unable to reach each other|connect to failed"),
    Rule("network", ROOT, FIRM, "no route to host|ofi poll failed|undeliverable|http connection failed|"
         "network is unreachable|name or service not known|temporary failure in name resolution|"
         "could not resolve host|unable to resolve host|unknownhost exception|address already in use|eaddrinuse|"
         "nameresolution error|couldn t resolve host|got async event|no socket interface found|"
         "port is already in use|destination is unreachable|ibv modify qp failed|host is unreachable"),
    Rule("network", SYMPTOM, FIRM, "connection refused|connection failed|failed to tcp connect|connection reset|"
         "connection closed by|connection timed out|collective operation timeout|nccl error|ncclremote error|"
         "ncclsystem error|communicator was aborted|distbackend error|distnetwork error|diststore error|"
         "socket timeout|socket has timed out|connection error|rendezvoustimeout error|rendezvousconnection error|"
         "max retries exceeded|read timed out|connecttimeout|deadline exceeded|failed to connect|could not connect|"
         "couldn t connect|unable to connect|connect exception|sockettimeout exception|timed out waiting ms|"
         "nccl operations have failed|connection aborted|urlopen error|communication connection failure|"
         "socket timed out|endpoint timeout|service unavailable|bad gateway|transport endpoint|stale file handle|"
         "software caused connection abort|connectfullmesh failed|waiting for clients|watchdog got stuck|"
         "remotedisconnected|ucx error|network error|connection broken|collective timeout|connection lost"),

    Rule("crash", ROOT, FATAL, "double free|invalid pointer|corrupted top size|corrupted size vs|"
         "corrupted double linked|invalid next size|stack smashing detected|buffer overflow detected|"
         "addresssanitizer|malloc invalid|free invalid|memory corruption|unaligned tcache", "memory corrupted"),
    Rule("crash", ROOT, FATAL, "assertion", pattern=r": Assertion [`'‘].{0,400}failed\.$"),
    Rule("exception", ROOT, FATAL, "out of bounds values", pattern=r"\d FAILED"),
    Rule("crash", ROOT, FATAL, "exitcode", "segmentation fault", pattern=r"exitcode: -11\b"),
    Rule("crash", ROOT, FATAL, "segmentation fault|sigsegv|caught segfault|segmentation violation|"
         "overflowed its stack", "segmentation fault"),
    Rule("crash", ROOT, FATAL, "illegal instruction|sigill|caught illegal operation", "illegal instruction"),
    Rule("crash", ROOT, FATAL, "bus error|sigbus", "bus error"),
    Rule("crash", ROOT, FATAL, "floating point|sigfpe|floating invalid|floating divide by zero|floating overflow",
         "floating point exception", pattern=r"(?i)point exception(?!s)|sigfpe|forrtl"),
    Rule("crash", ROOT, FATAL, "integer divide by zero", "integer divide by zero"),
    ABORTED,
    Rule("crash", SYMPTOM, FATAL, "signal|exitcode|return code|exit code", "segmentation fault",
         pattern=r"(?:[Ss]ignal:? |code\W{1,4}-)11\b|EXIT CODE: (?:139|11)$"),

    # The out-of-memory killer is only the likeliest sender, so this is not called a cause.
    Rule("none", WRAPPER, FATAL, "killed|sigkill|exitcode|signal", "killed by signal 9 (SIGKILL)",
         pattern=r"\d Killed|: Killed|^Killed$|\(Killed|SIGKILL(?:\)|:|$)|exitcode\W{1,4}-9\b|(?:on|from"
         r"|by) signal 9\b"),
    Rule("exception", WRAPPER, FATAL, "r", pattern=r"^r\(\d+\);$"),  # Stata's.
    Rule("exception", STAGE, FATAL, "error in rule|error executing process|error executing rule|error in job"),
    Rule("none", ECHO, FATAL, "childfailed error|signal exception|killed by signal terminated|"
         "execution halted|error termination backtrace|at least one job did not|job step aborted|closing signal"
         "|primary job terminated|"
         "bad termination of|exited with exit code|exited with non zero|error executing job with|hydra full error|"
         "compilation aborted|triggered an exception|root cause first observed|exiting because a job|"
         "an error occurred in mpi|mpi errors are fatal|terminating stepid|received death signal"),
    Rule("exception", WRAPPER, FATAL, "mpi abort|calledprocess error|terminated with an exception|error termination|"
         "abnormal termination|terminated abnormally|exited abnormally|finished abnormally|exited with error|"
         "exited with errors|stopping program from node|"
         "terminated with an error exit|fatal error exiting|aborting the run|aborting job|aborting with error|"
         "processexited exception|processraised exception|brokenprocesspool|exited unexpectedly|actordied error|"
         "rayactor error|workercrashed error|enginedead error|engine core initialization failed|background srun|"
         "rule exception|brokenpipe error|taskfailed exception"),
)
# fmt: on
