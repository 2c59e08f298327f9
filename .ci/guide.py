"""Runs the commands of the guide's pages, and checks the output that the pages show.

"The guide's commands" in docs/internals/testing.md has the rules for writing a page.
"""

import argparse
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

PATIENCE_SECONDS = 60
REDIS_PORT, POSTGRES_PORT, MINIO_PORT = "6379", "5432", "9000"
BUCKET, USER, PASSWORD, REGION = "demo", "demo-user", "demo-password", "us-east-1"
BLOCK = re.compile(
    r"^(?P<skip><!-- not run: [^\n]+ -->\n+)?```(?P<language>\w*)\n(?P<body>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


class GuideError(Exception):
    """A command did not do what its page says."""


@dataclass
class Step:
    line: int
    command: str
    shown: list[str] = field(default_factory=list)

    def is_background(self) -> bool:
        return self.command.endswith("&")

    def matches(self, printed: str) -> bool:
        """Whether this is the output that the page shows, in which `...` stands for any text."""
        shown = "\n".join(self.shown).strip().splitlines()
        if not shown:
            return True
        any_lines = r"(?:.*\n)*"
        pattern = "".join(
            any_lines if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
            for line in shown
        )
        if self.is_background():
            pattern += any_lines
        lines = "".join(line.rstrip() + "\n" for line in printed.strip().splitlines())
        return re.fullmatch(pattern, lines) is not None


def is_complete(command: str) -> bool:
    """Whether bash would run this, and not ask for another line."""
    parsed = subprocess.run(
        ["bash", "-n"], input=command.encode(), capture_output=True, check=False
    )
    return not (command.endswith("\\") or parsed.stderr)


def steps_of(page: str) -> Iterator[Step]:
    for block in BLOCK.finditer(page):
        if block["skip"] or block["language"] not in ("console", "sh", "bash", "shell"):
            continue
        prompt = "$ " if block["language"] == "console" else ""
        first = page.count("\n", 0, block.start("body")) + 1
        steps: list[Step] = []
        is_open = False
        for number, line in enumerate(block["body"].splitlines(), first):
            if is_open:
                steps[-1].command += "\n" + line
            elif line.startswith(prompt):
                steps.append(Step(number, line.removeprefix(prompt)))
            elif steps:
                steps[-1].shown.append(line.rstrip())
                continue
            else:
                raise GuideError(f"line {number}: a console block must start with `$ `")
            is_open = not is_complete(steps[-1].command)
        if is_open:
            raise GuideError(f"line {steps[-1].line}: bash cannot parse this command")
        yield from steps


def eventually(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def free_ports(count: int) -> list[str]:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [str(each.getsockname()[1]) for each in sockets]


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tacit-guide-") as name:
        folder = Path(name).resolve()
        # A server that root starts may run as another user.
        folder.chmod(0o755)
        try:
            yield folder
        finally:
            for mount in Path("/proc/mounts").read_text().splitlines():
                if Path(place := mount.split()[1]).is_relative_to(folder):
                    subprocess.run(["fusermount3", "-uz", place], check=False)


def environment(folder: Path) -> dict[str, str]:
    """Passes on none of the caller's keys, profiles or settings."""
    return {
        "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
        "HOME": str(folder),
        "LC_ALL": "C.UTF-8",
        "TACIT_HOME": str(folder / "home"),
        "XDG_CACHE_HOME": str(folder / "cache"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_UPDATE": "off",
    }


@contextmanager
def minio() -> Iterator[dict[str, str]]:
    """Starts MinIO with one bucket, and yields the variables that reach it."""
    address = f"127.0.0.1:{free_ports(1)[0]}"
    create = ["curl", "--disable", "--fail", "--silent", "--max-time", "10", "--request", "PUT"]
    create += ["--aws-sigv4", f"aws:amz:{REGION}:s3", "--user", f"{USER}:{PASSWORD}"]
    create += [f"http://{address}/{BUCKET}"]
    with temporary_folder() as folder, (folder / "log").open("w") as log:
        env = environment(folder) | {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD}
        command = ["minio", "server", "--address", address, str(folder / "data")]
        with subprocess.Popen(command, env=env, stdout=log, stderr=log) as server:
            try:
                if not eventually(lambda: subprocess.call(create, env=env) == 0):
                    raise GuideError(f"MinIO did not start:\n{(folder / 'log').read_text()}")
                yield {
                    "AWS_ACCESS_KEY_ID": USER,
                    "AWS_SECRET_ACCESS_KEY": PASSWORD,
                    "AWS_REGION": REGION,
                    "AWS_ENDPOINT_URL": f"http://{address}",
                    "AWS_ALLOW_HTTP": "true",
                }
            finally:
                server.kill()


def write_wrappers(folder: Path, tacit: Path, ports: dict[str, str]) -> None:
    """Moves the default ports to free ones, and has redis-cli print as it does on a terminal."""
    redis_cli = shlex.quote(shutil.which("redis-cli") or "false")
    scripts = {
        "redis-cli": f'exec {redis_cli} --no-raw -p {ports[REDIS_PORT]} "$@"',
        "tacit": f"""case $1 in
            serve | cluster) export TACIT_LISTEN=127.0.0.1:{ports[REDIS_PORT]} ;;
            postgres) export TACIT_LISTEN=127.0.0.1:{ports[POSTGRES_PORT]} ;;
            esac
            exec {shlex.quote(str(tacit))} "$@" """,
    }
    folder.mkdir()
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)


class Terminal:
    """One bash process, which keeps its variables and its jobs from step to step."""

    def __init__(self, folder: Path, tacit: Path, cloud: dict[str, str]) -> None:
        usual = (REDIS_PORT, POSTGRES_PORT, MINIO_PORT)
        self.ports = dict(zip(usual, free_ports(len(usual)), strict=True))
        self.folder = folder
        write_wrappers(folder / "bin", tacit, self.ports)
        (folder / "work").mkdir()
        self.bash = subprocess.Popen(
            ["bash", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            cwd=folder / "work",
            env=environment(folder) | cloud | {"PGPORT": self.ports[POSTGRES_PORT]},
            start_new_session=True,
            text=True,
        )

    def with_free_ports(self, text: str) -> str:
        return re.sub(r"\b\d+\b", lambda number: self.ports.get(number[0], number[0]), text)

    def run(self, step: Step) -> None:
        command, *shown = map(self.with_free_ports, [step.command, *step.shown])
        step = Step(step.line, command, shown)
        output, status = (self.folder / f"{step.line}.{kind}" for kind in ("output", "status"))
        output.touch()
        status.touch()
        line = f"eval {shlex.quote(command)} </dev/null &>{shlex.quote(str(output))}"
        print(f"{line}; echo $? >{shlex.quote(str(status))}", file=self.bash.stdin, flush=True)

        def is_as_shown() -> bool:
            return step.matches(output.read_text(errors="replace"))

        if not eventually(lambda: status.read_text().endswith("\n")):
            fault = "did not end"
        elif (code := int(status.read_text())) != 0:
            fault = f"exited with status {code}"
        elif not (eventually(is_as_shown) if step.is_background() else is_as_shown()):
            fault = "\n".join(["should have printed:", *shown])
        else:
            return
        printed = output.read_text(errors="replace")
        raise GuideError(f"line {step.line}: `{command}` {fault}\nIt printed:\n{printed}")

    def close(self) -> None:
        """Stops what the page left running, all of which is in the shell's process group."""
        with suppress(subprocess.TimeoutExpired):
            self.bash.communicate("kill $(jobs -p) 2>/dev/null; wait\n", timeout=10)
        with suppress(ProcessLookupError):
            os.killpg(self.bash.pid, signal.SIGKILL)
        self.bash.wait()


def run_page(page: Path, tacit: Path, cloud: dict[str, str]) -> int:
    steps = list(steps_of(page.read_text()))
    with temporary_folder() as folder:
        terminal = Terminal(folder, tacit, cloud)
        try:
            for step in steps:
                terminal.run(step)
        finally:
            terminal.close()
    return len(steps)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tacit", type=Path, help="the binary")
    parser.add_argument("pages", type=Path, nargs="+")
    arguments = parser.parse_args()
    # Unwinding stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    has_failed = False
    with minio() as cloud:
        for page in arguments.pages:
            start = time.monotonic()
            try:
                count = run_page(page, arguments.tacit.resolve(strict=True), cloud)
                print(f"{page}: {count} commands in {time.monotonic() - start:.0f} s", flush=True)
            except GuideError as error:
                print(f"error: {page}, {error}", file=sys.stderr)
                has_failed = True
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
