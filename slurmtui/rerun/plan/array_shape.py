"""Making a few of an array's tasks see the array that they were part of."""

from slurmtui.model.indices import Indices, declared_tasks, parse_throttle
from slurmtui.rerun.plan.remarks import Remarks
from slurmtui.rerun.request.facts import Choices, Source
from slurmtui.sbatch.options import value_of
from slurmtui.sbatch.script import is_shell, with_exports


def original_spec(source: Source) -> str:
    """The --array that the job was first given, as far as it is known."""
    work = source.work
    spec = (value_of(work.all_options, "array") or "").replace("[", "").replace("]", "")
    known = Indices.union(job.indices for job in source.row.jobs)
    fits = declared_tasks(spec, known) is not None  # A script that was edited since may name other tasks.
    throttle = parse_throttle(spec) if source.throttle is None else source.throttle
    return (spec.partition("%")[0] if fits else str(known)) + (f"%{throttle}" if throttle else "")


def _shape(spec: str) -> dict[str, int]:
    tasks = spec.partition("%")[0]
    indices = Indices.parse(tasks)
    step = int(tasks.partition(":")[2].partition(",")[0] or 1)  # Slurm takes the first step that it finds.
    values = {"COUNT": len(indices), "MIN": indices[0], "MAX": indices[-1], "STEP": step}
    return {f"SLURM_ARRAY_TASK_{name}": value for name, value in values.items()}


def first_array_id(source: Source) -> int:
    """The SLURM_ARRAY_JOB_ID that the tasks saw: an earlier rerun that kept one left it in the recorded environment."""
    variables = source.work.environment or {}
    kept = "" if "SLURM_JOB_ID" in variables else variables.get("SLURM_ARRAY_JOB_ID") or ""
    return int(kept) if kept.isdecimal() else source.jobs[0].base


def shaped_script(script: bytes, source: Source, spec: str, tasks: str, choices: Choices, say: Remarks) -> bytes:
    """Slurm overwrites these variables in the environment, so only the script itself can set them."""
    exports = _shape(spec) if _shape(spec) != _shape(tasks) else {}
    if choices.keep_array_id or b"SLURM_ARRAY_JOB_ID" in script:
        base = first_array_id(source)
        if choices.keep_array_id:
            exports["SLURM_ARRAY_JOB_ID"] = base
            say.note(f"SLURM_ARRAY_JOB_ID stays {base} inside the script.")
        elif choices.keep_array_id is None:
            say.ask(
                "differs", f"The script uses SLURM_ARRAY_JOB_ID, which will no longer be {base} unless you keep it."
            )
        else:
            say.note(f"SLURM_ARRAY_JOB_ID will no longer be {base}.")
    if exports and not is_shell(script):
        say.ask("differs", f"This is not a shell script, so {', '.join(exports)} will describe the rerun alone.")
        return script
    return with_exports(script, exports) if exports else script
