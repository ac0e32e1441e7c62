"""Times the screen's features on a large lab and on a huge one, from outside. Needs root and Slurm 24.11.

python -m benchmarks.features PATH/TO/slurmtui [large|huge]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyte

from benchmarks.screen import COLUMNS, DOWN, ROWS, UP, Terminal, counting_environment, key_latencies
from benchmarks.workload import HERE, HISTORY, age_the_state, loaded_lab, report, seconds

SETTINGS = 'columns = ["job", "name", "state", "time", "why"]\n[keys]\nrerun = "x"\n'


def until(terminal, text, keys=b""):
    """Seconds from the keys, or else from the start, until the text is painted."""
    started = time.monotonic() if keys else terminal.started
    os.write(terminal.fd, keys)
    if not terminal.read_for(60, text):
        raise TimeoutError(text)
    return terminal.chunks[-1][0] - started


def until_on_screen(terminal, text):
    """For a text that may replace a like one, of which only the changed cells are sent."""
    screen = pyte.Screen(COLUMNS, ROWS)
    screen.report_device_status = lambda *_, **__: None
    stream, fed, deadline = pyte.ByteStream(screen), 0, time.monotonic() + 30
    while not any(text in line for line in screen.display):
        if time.monotonic() > deadline:
            raise TimeoutError(text)
        terminal.read_for(0.05)
        stream.feed(b"".join(data for _, data in terminal.chunks[fed:]))
        fed = len(terminal.chunks)


def times_shown(terminal, *texts):
    """For each text, the seconds from the start at which it came on screen, and at which it last went."""
    screen = pyte.Screen(COLUMNS, ROWS)
    screen.report_device_status = lambda *_, **__: None
    stream, came, went, before = pyte.ByteStream(screen), {}, {}, ""
    for at, data in terminal.chunks:
        stream.feed(data)
        now = "\n".join(screen.display)
        came = {text: at - terminal.started for text in texts if text in now} | came
        went |= {text: at - terminal.started for text in texts if text in before and text not in now}
        before = now
    return came, went


def press(terminal, keys, pause=0.3):
    os.write(terminal.fd, keys)
    terminal.read_for(pause)


def own_cpu_seconds(terminal):
    return time.clock_gettime(~terminal.pid << 3 | 2)  # The clock that clock_getcpuclockid(3) names.


def one_visit(ours, env):
    terminal = Terminal(ours, env)
    first = until(terminal, b"trn-")
    terminal.read_for(0.2)
    whole = until(terminal, b"last day")  # Painted anew when the word "reading" before it goes.
    terminal.read_for(max(4, whole))
    came, went = times_shown(terminal, "FAILED", "KeyError", "exit 1")
    times = {"first job on screen": first, "failures flagged": came["FAILED"], "whole history on screen": whole}
    times["first cause, after the flags"] = came["KeyError"] - came["FAILED"]
    # A row says "exit 1" until its cause is read, unless the cause came with it.
    times["the last cause, after the flags"] = max(came["KeyError"], went.get("exit 1", 0)) - came["FAILED"]
    before = own_cpu_seconds(terminal)
    for _ in range(5):
        press(terminal, b"\x12")
    times["Ctrl+R with no change, CPU"] = (own_cpu_seconds(terminal) - before) / 5
    press(terminal, b"/")
    times["filter keystroke"] = until(terminal, b"/w", b"w")
    press(terminal, b"\x15\rSnam", 1)
    times["sort by name"] = until(terminal, "↑".encode(), b"\r")
    press(terminal, b"/trn-swee", 2)
    press(terminal, b"\r")
    times["into a 20,000-task array, and to its end"] = until(terminal, b"PENDING", b"2G")
    press(terminal, b"1/\x15trn-run\r", 2)
    press(terminal, b"/\x15state:failed\r", 2)
    times["the log follows the cursor"] = until(terminal, b" step 1 loss", DOWN)
    peak = terminal.peak_megabytes()
    terminal.close()
    return times, peak


def keys_while_loading(ours, env, history):
    terminal, presses = Terminal(ours, env), []
    until(terminal, b"trn-")
    terminal.read_for(0.02)  # Or the rest of the first frame would pass for the first key's answer.
    while time.monotonic() < terminal.started + 1.6 * history:
        presses.append(time.monotonic())
        press(terminal, UP if len(presses) % 2 == 0 else DOWN, 0.15)
    terminal.close()
    return key_latencies(terminal.chunks, presses)


def floors_keys_beside_sacct(floor, env, history):
    """The lab's database shares the cores, so it slows any program's keys."""
    with subprocess.Popen(HISTORY, stdout=subprocess.DEVNULL):
        return keys_while_loading(floor, env, history)


def p95(waits):
    return statistics.quantiles(waits, n=20, method="inclusive")[-1]


def cpu_for_a_poll(ours, env, history):
    """All the CPU time of half a minute untouched, over the number of polls in it."""
    with tempfile.TemporaryDirectory() as folder:
        terminal = Terminal(ours, env | {"PATH": counting_environment(Path(folder))["PATH"]})
        terminal.read_for(4 + 3 * history)
        (calls := Path(folder, "calls")).write_text("")
        before = own_cpu_seconds(terminal)
        terminal.read_for(30)
        used = own_cpu_seconds(terminal) - before
        terminal.close()
        return used / calls.read_text().count("squeue")


def time_screen(ours, env, runs):
    bare_app = f"{Path(ours).with_name('python')} {HERE / 'floor.py'}"
    floor, history = first_paint(bare_app)[0], seconds(*HISTORY, runs=runs)
    visits, peaks = zip(*(one_visit(ours, env) for _ in range(runs)), strict=True)
    beside = dict.fromkeys(("first job on screen", "failures flagged"), ("the floor", floor))
    beside["whole history on screen"] = "sacct", history
    for what in visits[0]:
        report(what, statistics.median(times[what] for times in visits), *beside.get(what, ()))
    report("a poll with no change, CPU", cpu_for_a_poll(ours, env, history))
    waits, floors_waits = [], []
    for _ in range(2 * runs):
        waits += keys_while_loading(ours, env, history)
        floors_waits += floors_keys_beside_sacct(bare_app, env, history)
    report("a key while the history loads, median", statistics.median(waits))
    report("a key while the history loads, p95", p95(waits), "the floor beside sacct", p95(floors_waits))
    print(f"{'peak memory':48}{statistics.median(peaks):8,.0f} MB")


def first_paint(command):
    """The seconds until the first job, and the megabytes then."""
    starts = []
    for _ in range(9):
        terminal = Terminal(command, os.environ)
        starts.append((until(terminal, b"trn-"), terminal.peak_megabytes()))
        terminal.close()
    return [*map(statistics.median, zip(*starts, strict=True))]


def time_settings(ours):
    without = first_paint(ours)
    (file := Path.home() / ".config/slurmtui/settings.toml").parent.mkdir(parents=True)
    file.write_text(SETTINGS)
    took, megabytes = first_paint(ours)
    file.unlink()
    report(f"a settings file adds {megabytes - without[1]:.0f} MB, and", took - without[0])


def time_failures(ours, work):
    """Each job is submitted just as the last was seen, which is the worst moment."""
    terminal, waits = Terminal(ours, os.environ), []
    until(terminal, b"trn-")
    for code in range(71, 75):
        subprocess.run(["sbatch", "-Q", "--wrap", f"touch ended; exit {code}"], cwd=work, check=True)
        until_on_screen(terminal, f"exit {code}")
        waits.append(time.time() - (work / "ended").stat().st_mtime)
    terminal.close()
    report("from a failure to its row, the longest of 4", max(waits))


def main():
    ours = os.path.abspath(sys.argv[1])
    for size in sys.argv[2:] or ("large", "huge"):
        with loaded_lab(size) as work:
            print("A new user:")
            time_screen(ours, os.environ, runs=5 if size == "large" else 1)
            if size == "large":
                time_settings(ours)
                print("With 5,000 records, 500 dismissals, 500 reruns, and 2 ms on each file call:")
                time_screen(ours, os.environ | age_the_state(ours), runs=5)
                time_failures(ours, work)


if __name__ == "__main__":
    main()
