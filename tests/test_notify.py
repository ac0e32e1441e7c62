"""Messages: once only, few, without secrets, and never lost. None of it needs Slurm."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from slurmtui.causes.finding import Finding
from slurmtui.notify.news import failures, public_summary
from slurmtui.notify.outbox import Message, Outbox
from slurmtui.notify.sender import Sender
from slurmtui.notify.teller import Teller
from slurmtui.store.files import Folder
from slurmtui.store.once import Once
from slurmtui.store.store import Store
from tests.lab import until
from tests.test_alerts import bells
from tests.test_rows import NOW, draw, ended
from tests.test_wait import GATE, Waiting
from tests.webhook import Webhook

URL = "json://127.0.0.1:9/t0ken-in-the-path"
BUG = Finding("exception", "KeyError: 'patient-7'", "KeyError: 'patient-7'")


@pytest.fixture
def store(tmp_path):
    return Store(Folder(str(tmp_path / "lab")))


def post(teller, *jobs, finding=BUG):
    picture = draw(*jobs, findings={job.attempt: finding for job in jobs})
    return teller.post(failures(jobs, picture), picture)


def send(urls=(URL,), down=(), everything=False):
    sent = []

    def deliver(url, title, body):
        if url in down:
            return "down"
        sent.append((url, f"{title}\n{body}"))
        return ""

    Sender(Outbox(), urls, deliver).send_due(everything)
    return sent


def test_a_message_that_is_posted_while_a_like_one_is_being_sent_goes_too(store):
    first, second = (Message("ab", title, [title], 1, 0, time.time()) for title in ("first", "second"))
    sent = []

    def deliver(url, title, body):
        if not sent:
            Outbox().post(second)
        sent.append(title)
        return ""

    Outbox().post(first)
    Sender(Outbox(), [URL], deliver).send_due()
    assert sent == ["first", "second"]


def test_of_many_who_see_the_same_events_one_gets_each(tmp_path):
    events = [(NOW + 1000 * number, f"failed {number}") for number in range(40)]

    def see(step):
        once = Once(Folder(str(tmp_path)))
        return [event for start in range(0, 40, step) for event in once.first(events[start : start + step])]

    with ThreadPoolExecutor(6) as pool:
        assert sorted(event for got in pool.map(see, range(1, 7)) for event in got) == events


def test_many_tellers_and_senders_make_one_message(store):
    for _ in range(3):
        post(Teller(store, [URL]), ended(1))
    with ThreadPoolExecutor(6) as pool:
        assert sum(map(len, pool.map(lambda _: send(), range(6)))) == 1


def test_a_thousand_like_failures_make_a_few_messages_and_hold_up_no_other(store):
    teller, sent = Teller(store, [URL]), []
    for first in range(1, 1001, 25):
        post(teller, *map(ended, range(first, first + 25)))
        sent += send()
    assert len(sent) == 3
    post(teller, ended(2000), finding=Finding("gpu-oom", "GPU out of memory"))
    assert ["GPU out of memory" in text for _, text in send()] == [True]
    ((_, digest),) = send(everything=True)
    assert "925 jobs in all" in digest and "And 915 more" in digest and not Outbox().messages.names()


def test_held_back_messages_go_after_a_pause_and_a_calm_starts_anew(store, monkeypatch):
    teller, start = Teller(store, [URL]), time.time()

    def sent_at(seconds, *bases):
        monkeypatch.setattr(time, "time", lambda: start + seconds)
        post(teller, *map(ended, bases))
        return len(send())

    assert [sent_at(second, second + 1) for second in range(5)] == [1, 1, 1, 0, 0]
    assert [sent_at(700), sent_at(800, 10), sent_at(4400), sent_at(9000, 11)] == [1, 0, 1, 1]


def test_a_url_that_was_down_gets_the_message_later_and_the_others_not_twice(store):
    post(Teller(store, [URL]), ended(1))
    assert [url for url, _ in send(["a", "b"], down=["b"])] == ["a"]
    assert [url for url, _ in send(["a", "b"])] == ["b"]
    assert send(["a", "b"]) == []


def test_a_laptop_takes_over_what_a_cluster_could_not_send(store, tmp_path, monkeypatch):
    post(Teller(store, [URL]), ended(1))
    send(down=[URL])
    cluster = Outbox()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "laptop"))
    Outbox().take_over(cluster)
    assert send() == []  # The cluster's own sender may still be at it.
    (name,) = cluster.messages.names()
    os.utime(cluster.messages.file(name), (0, 0))
    for _ in range(2):
        Outbox().take_over(cluster)
    assert len(send()) == 1 and not os.listdir(cluster.messages.path)


def test_no_secret_and_no_escape_code_leaves(store, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0123456789abcdef0123456789abcdef01234567")
    line = f"\x1b[31m{URL} --password=hunter2hunter2 {'x' * 215} 0123456789abcdef0123456789abcdef01234567"
    post(Teller(store, [URL]), ended(1), finding=Finding("exception", "ValueError", line))
    ((_, text),) = send()
    assert "ValueError" in text and not any(each in text for each in ("t0ken", "hunter2", "012345", "\x1b"))


def test_a_jobs_public_name_holds_no_text_from_a_log():
    jobs = [ended(base, name="private") for base in range(1, 400)]
    findings = {job.attempt: BUG if job.base == 1 else Finding("exception", "patient-7 is ill") for job in jobs}
    news = [each.left_alone("patient-7") for each in failures(jobs, draw(*jobs, findings=findings))]
    assert public_summary(news, 600) == "1 KeyError, not rerun; 2, 3, 4, 5 and 394 more exception, not rerun"
    assert public_summary(news, 50) == "1 KeyError, not rerun; and 1 more"


def test_a_damaged_message_is_set_aside(store):
    Outbox().messages.write("0.json", {"kind": "../x", "title": 3})
    post(Teller(store, [URL]), ended(1))
    assert len(send()) == 1


def test_doctor_sends_a_test_over_https_and_shows_no_url(me):
    pem = me.work / "hook.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hook -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem], check=True)
    assert me.slurmtui("doctor", "--notify", check=False).returncode == 2
    with Webhook(pem) as hook:
        me.write(me.config_dir / "settings.toml", f'notify = ["{hook.url}", "nonsense-5ecret"]')
        done = me.slurmtui("doctor", "--notify", check=False, env={"REQUESTS_CA_BUNDLE": str(pem)})
        assert done.returncode == 1 and len(hook.messages) == 1
    assert done.stdout == "notify 1      jsons:// sent\nnotify 2      PROBLEM: Apprise cannot read this URL\n"
    assert done.stderr == ""


def test_the_dashboard_tells_and_the_next_command_sends_what_it_could_not(user):
    with Webhook() as hook:
        hook.set_for(user)
        hook.status = 503
        job = user.sbatch("-H", "-J", "train", user.write("train.py", "#!/usr/bin/env python\n1 / 0\n"), "--lr", "0.1")
        screen = user.tmux("slurmtui")
        screen.wait_for("held")
        user.run("scontrol", "release", job)
        user.wait_ended(job)
        screen.keys("C-r")
        until(lambda: hook.asked, timeout=20)
        screen.keys("q")
        assert screen.exit_status() == 0 and not hook.messages
        until(lambda: not list(user.state_dir.glob(".outbox/claims/*")))

        hook.status = 200
        hook.open.clear()
        user.slurmtui("list")  # It ends though the hook has not answered.
        message = hook.wait_for(f"{job} train failed: ZeroDivisionError")
        assert "lr=0.1" in message and "Nothing was done" in message


def test_a_warning_is_one_message_from_a_dashboard_and_a_wait(user):
    diverge = 'for i in $(seq 30); do echo "step $i/1000 loss $([ $i -lt 10 ] && echo 0.5 || echo nan)"; done'
    with Webhook() as hook:
        hook.set_for(user)
        job = user.sbatch("-J", "train", "--wrap", f"{diverge}; {GATE}")
        until(lambda: "nan" in user.json("list")[0]["warnings"])
        waiting = Waiting(user, job, "--heal", "--state-only")
        assert "NaN" in hook.wait_for(f"{job} train is in trouble")
        terminal = user.pty("slurmtui")
        until(lambda: bells(terminal) == 1)
        user.write("go", "")
        waiting.ends(0)
        assert len(hook.messages) == 1
