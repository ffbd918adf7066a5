import threading

import pytest

from glassgraph import GlassgraphError
from glassgraph.service import jobs, precedence
from glassgraph.service.jobs import Busy, JobQueue, Task, UnknownJob
from glassgraph.service.precedence import clicking
from glassgraph.service.tabs import MOST_TABS, TabJobs

PATIENCE = 10


class Gate:
    """Work that reports 40%, waits to be let through, and reports again."""

    def __init__(self):
        self.reached, self.opened, self.left = threading.Event(), threading.Event(), threading.Event()
        self.finished = False

    def __call__(self, report):
        try:
            report(0.4)
            self.reached.set()
            self.opened.wait(PATIENCE)
            report(0.9)
            self.finished = True
            return "result"
        finally:
            self.left.set()


@pytest.fixture
def queue():
    queue = JobQueue(limit=3, threads={"click": 1, "slow": 1, "long": 1})
    yield queue
    queue.close()


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()


def test_a_job_reports_progress_and_then_its_result(queue, gate):
    job = queue.submit(gate)
    assert gate.reached.wait(PATIENCE)
    assert (job.progress().state, job.progress().fraction) == ("running", 0.4)
    gate.opened.set()
    assert job.result() == "result"
    job.cancel()
    assert (job.progress().state, job.result()) == ("done", "result")


def test_cancelling_stops_the_work_at_its_next_report(queue, gate):
    job = queue.submit(gate)
    assert gate.reached.wait(PATIENCE)
    job.cancel()
    assert job.progress().state == "cancelled"
    with pytest.raises(GlassgraphError, match="Cancelled"):
        job.result()
    gate.opened.set()
    assert queue.submit(lambda report: "next").result() == "next"
    assert not gate.finished


def test_a_job_cancelled_in_the_queue_never_starts(queue, gate):
    started = []
    queue.submit(gate)
    waiting = queue.submit(started.append)
    assert waiting.progress().state == "queued"
    waiting.cancel()
    gate.opened.set()
    queue.submit(lambda report: None).result()
    assert started == []


def test_closing_the_queue_cancels_running_work(queue, gate):
    queue.submit(gate)
    assert gate.reached.wait(PATIENCE)
    queue.close()
    gate.opened.set()
    assert gate.left.wait(PATIENCE)
    assert not gate.finished


def test_a_refusal_keeps_its_message_and_a_fault_goes_to_the_log(queue, caplog):
    def fail(error):
        raise error

    refused = queue.submit(lambda report: fail(GlassgraphError("Too large."))).wait()
    broken = queue.submit(lambda report: fail(KeyError("/private/path"))).wait()
    assert (refused.state, refused.message) == ("failed", "Too large.")
    assert "KeyError" in broken.message
    assert "/private/path" not in broken.message
    assert "/private/path" in caplog.text


def test_a_click_overtakes_long_jobs(queue, gate):
    long_ones = [queue.submit(Task(gate, priority=priority)) for priority in ("long", "long", "slow")]
    assert queue.submit(lambda report: "click").result() == "click"
    assert not any(job.progress().finished for job in long_ones)


def test_identical_requests_share_a_run_until_the_last_is_cancelled(queue, gate):
    mine, yours = queue.submit(Task(gate, "key")), queue.submit(Task(pytest.fail, "key"))
    assert gate.reached.wait(PATIENCE)
    mine.cancel()
    mine.cancel()
    gate.opened.set()
    assert (yours.result(), mine.progress().state) == ("result", "cancelled")


def test_a_request_after_a_cancelled_one_runs_afresh(queue, gate):
    first = queue.submit(Task(gate, "key"))
    assert gate.reached.wait(PATIENCE)
    first.cancel()
    second = queue.submit(Task(lambda report: "afresh", "key"))
    gate.opened.set()
    assert (second.result(), gate.finished) == ("afresh", False)


def test_past_the_limit_the_answer_is_busy_for_that_priority_only(queue, gate):
    held = [queue.submit(gate) for _ in range(3)]
    with pytest.raises(Busy):
        queue.submit(gate)
    assert "busy" in TabJobs(queue).follow("tab", 1, {"key": gate})["key"].progress().message
    assert queue.submit(Task(lambda report: "other", priority="long")).result() == "other"
    held[-1].cancel()
    assert queue.submit(gate).progress().state == "queued"


def test_jobs_are_found_by_id_until_newer_ones_have_finished(queue, gate, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_KEPT", 1)
    running, old = queue.submit(Task(gate, priority="long")), queue.submit(lambda report: "old")
    queue.keep(running)
    queue.keep(old)
    old.wait()
    assert queue.find(old.id).result() == "old"
    for _ in range(2):
        queue.keep(newer := queue.submit(lambda report: None))
        newer.wait()
    assert queue.find(running.id) is running
    for lost in (old.id, ["not", "an", "id"]):
        with pytest.raises(UnknownJob):
            queue.find(lost)


def test_a_long_job_stands_aside_for_a_click_but_not_for_one_that_waits_for_it(queue, gate, monkeypatch):
    monkeypatch.setattr(precedence, "PAUSE_PER_SECOND_OF_WORK", 1e9)
    monkeypatch.setattr(precedence, "LONGEST_PAUSE", 100 * PATIENCE)
    job = queue.submit(Task(gate, priority="long"))
    assert gate.reached.wait(PATIENCE)
    with clicking():
        gate.opened.set()
        assert not gate.left.wait(0.1)
        assert job.wait(PATIENCE).state == "done"


def test_endless_clicking_does_not_starve_a_long_job(queue, gate):
    gate.opened.set()
    with clicking():
        queue.submit(Task(gate, priority="long"))
        assert gate.left.wait(PATIENCE)


def test_a_tab_that_moves_on_cancels_only_its_own_jobs(queue, gate):
    tabs = TabJobs(queue)
    mine = tabs.follow("mine", 1, {"key": gate})["key"]
    yours = tabs.follow("yours", 1, {"key": gate})["key"]
    assert tabs.follow("mine", 2, {"key": gate})["key"] is mine
    tabs.follow("mine", 3, {})
    assert mine.progress().state == "cancelled"
    assert not yours.progress().finished


def test_polling_leaves_a_job_cancelled_and_a_new_request_runs_it_again(queue, gate):
    tabs = TabJobs(queue)
    tabs.follow("tab", 1, {"key": gate})["key"].cancel()
    assert tabs.follow("tab", 1, {"key": gate})["key"].progress().state == "cancelled"
    assert not tabs.follow("tab", 2, {"key": gate})["key"].progress().finished


def test_a_late_request_does_not_cancel_a_newer_one(queue, gate):
    tabs = TabJobs(queue)
    newer = tabs.follow("tab", 2, {"new": gate})["new"]
    assert tabs.follow("tab", 1, {"old": gate}) == {}
    assert not newer.progress().finished


def test_the_longest_silent_tab_is_forgotten(queue, gate):
    tabs = TabJobs(queue)
    job = tabs.follow("first", 1, {"key": gate})["key"]
    for number in range(MOST_TABS):
        tabs.follow(str(number), 1, {})
    assert job.progress().state == "cancelled"
