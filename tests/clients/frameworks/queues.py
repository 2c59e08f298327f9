"""Runs a job queue's worker and its checks against the server whose port is in TACIT_PORT.

    queues.py celery           real jobs: results, failures, and large delayed jobs
    queues.py celery --crash   asks for the server to be killed and restarted, and counts the jobs

Each queue has a program with three commands. `work` runs a worker, `check` runs real jobs, and
`enqueue PATH...` adds a job for each path. That job makes PATH.started, waits while PATH.hold
exists, and makes PATH.done. So the record of what ran does not depend on the server.
"""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

PROGRAMS = {
    "bullmq": ["node", "bullmq_jobs.js"],
    "celery": [sys.executable, "celery_jobs.py"],
    "rq": [sys.executable, "rq_jobs.py"],
    "sidekiq": ["ruby", "sidekiq_jobs.rb"],
}
PORT = int(os.environ["TACIT_PORT"])
# Less than the Rust test waits, so that this script is the one to end its worker.
DEADLINE = time.monotonic() + 110
# The jobs that finish before the kill, those that are held, and those added just before it.
FINISHED, HELD, LATE = 10, 40, 10


class Queue:
    """A queue's program, and its running worker."""

    def __init__(self, name: str) -> None:
        self.program = PROGRAMS[name]
        self.worker = self.start_worker()

    def start_worker(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen([*self.program, "work"], start_new_session=True)

    def end_worker(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.worker.pid, signal.SIGKILL)
        self.worker.wait()

    def restart_worker_if_ended(self) -> None:
        """Does what a service manager would do."""
        if self.worker.poll() is not None:
            print(f"The worker ended with {self.worker.returncode}, and is started again")
            self.worker = self.start_worker()

    def run(self, *arguments: str | Path) -> None:
        subprocess.run([*self.program, *arguments], check=True, timeout=DEADLINE - time.monotonic())


def wait_until(what: str, is_so: Callable[[], bool]) -> None:
    while not is_so():
        if time.monotonic() > DEADLINE:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.05)


def is_serving() -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", PORT)) as connection:
        connection.sendall(b"PING\r\n")
        return connection.recv(100) == b"+PONG\r\n"
    return False


def lacking(jobs: list[Path], suffix: str) -> list[str]:
    return [job.name for job in jobs if not job.with_suffix(suffix).exists()]


def crash(name: str, queue: Queue, folder: Path) -> None:
    jobs = [folder / str(number) for number in range(FINISHED + HELD + LATE)]
    for job in jobs[FINISHED:]:
        job.with_suffix(".hold").touch()
    queue.run("enqueue", *jobs[:-LATE])
    wait_until("the first jobs are done", lambda: not lacking(jobs[:FINISHED], ".done"))
    wait_until("a held job runs", lambda: not lacking([jobs[FINISHED]], ".started"))

    # Celery and Sidekiq take a job with BRPOP, and so lose it with any server if the reply is lost.
    # The kill therefore comes when the worker is full, and asks for no more.
    def is_full() -> bool:
        before = lacking(jobs, ".started")
        time.sleep(2)
        return lacking(jobs, ".started") == before

    wait_until("the worker is full", is_full)
    with socket.create_connection(("127.0.0.1", PORT)) as connection:
        queue.run("enqueue", *jobs[-LATE:])
        print("Kill the server now, and start it again on the same port", flush=True)
        connection.settimeout(DEADLINE - time.monotonic())
        with suppress(ConnectionResetError):
            assert connection.recv(1) == b""
    wait_until("the server is back", is_serving)

    assert len(lacking(jobs, ".done")) == HELD + LATE
    for job in jobs[FINISHED:]:
        job.with_suffix(".hold").unlink()

    def are_done(some: list[Path]) -> bool:
        queue.restart_worker_if_ended()
        return not lacking(some, ".done")

    try:
        wait_until("the last jobs are done", lambda: are_done(jobs[-LATE:]))
        if name == "celery":
            queue.run("redeliver")
        wait_until("every job is done", lambda: are_done(jobs))
    finally:
        print(f"Jobs that were lost: {lacking(jobs, '.done')}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("queue", choices=PROGRAMS)
    parser.add_argument("--crash", action="store_true")
    options = parser.parse_args()
    os.chdir(Path(__file__).parent)
    with TemporaryDirectory() as folder:
        queue = Queue(options.queue)
        try:
            if options.crash:
                crash(options.queue, queue, Path(folder))
            else:
                queue.run("check")
                assert queue.worker.poll() is None, "the worker has ended"
        finally:
            queue.end_worker()


if __name__ == "__main__":
    main()
