"""The pool of threads, where the system gives few, and the debug log."""

import threading
import weakref

import pytest

from slurmtui.slurm.runner import Runner
from slurmtui.system import debug
from slurmtui.system import workers as pool
from slurmtui.system.privacy import redacted_command


@pytest.mark.parametrize("allowed", [0, 1, 3])
def test_all_work_is_done_however_few_threads_the_system_gives(monkeypatch, allowed):
    start, started = threading.Thread.start, []

    def limited(thread):
        if len(started) >= allowed:
            raise RuntimeError("can't start new thread")
        started.append(start(thread))

    monkeypatch.setattr(threading.Thread, "start", limited)
    monkeypatch.setattr(pool, "workers", pool.Workers())
    futures = [pool.Future(lambda number=number: number * number) for number in range(20)]
    assert [future.result() for future in futures] == [number * number for number in range(20)]


def test_work_that_hangs_on_files_cannot_stop_a_poll():
    workers, thaw, polled = pool.Workers(), threading.Event(), threading.Event()
    for _ in range(3 * pool.MOST_THREADS):
        workers.submit(thaw.wait)
    workers.submit(polled.set, urgent=True)
    try:
        assert polled.wait(30)
    finally:
        thaw.set()


def test_work_that_waits_for_other_work_ends_even_if_it_fills_the_pool(monkeypatch):
    monkeypatch.setattr(pool, "workers", pool.Workers())
    all_started = threading.Barrier(pool.MOST_THREADS)

    def outer():
        all_started.wait()
        return pool.Future(lambda: 1).result()

    futures = [pool.Future(outer) for _ in range(pool.MOST_THREADS)]
    assert all(future.ends_within(30) for future in futures)


def test_the_debug_log_has_the_commands_and_no_secret(me):
    squeue = me.write("bin/squeue", "#!/bin/sh\necho 'squeue: error: bad --password=hunter2-4812' >&2; exit 1\n")
    squeue.chmod(0o755)
    environment = {"SLURMTUI_DEBUG": "debug.log", "PATH": f"{squeue.parent}:{me.env['PATH']}"}
    me.slurmtui("list", "1", env=environment, check=False)
    log = (me.work / "debug.log").read_text()
    assert "squeue" in log and "--password=" in log and "hunter2" not in log


@pytest.mark.parametrize("padding", [272, 280, 288])
def test_a_secret_at_the_end_of_a_long_word_is_not_shown_in_part(padding, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURMTUI_DEBUG", str(tmp_path / "debug.log"))
    monkeypatch.setenv("API_TOKEN", "zqxj7Kp2Lm9Rt4Vw8Yb3")
    monkeypatch.setattr(debug, "_logger", debug._logger.__wrapped__)
    runner = Runner()
    runner.text(["true", f"--wrap={'x' * padding} zqxj7Kp2Lm9Rt4Vw8Yb3"])
    runner.text(["true", f"--wrap={'x' * (padding - 20)} --password 'zqxj and more words'"])
    runner.text(["true", "--export=ALL,PASSWORD=two zqxj"])
    shown = (tmp_path / "debug.log").read_text() + "".join(redacted_command(call.words) for call in runner.calls)
    assert "--wrap" in shown and "zqxj" not in shown


def test_a_stopped_routine_lets_go_of_its_owner():
    class Owner:
        def step(self):
            return None

    owner = Owner()
    routine, alive = pool.Routine(owner.step), weakref.ref(owner)
    del owner
    assert alive()
    routine.stop()
    assert not alive()
