"""The job that queues.py follows through files."""

import time
from pathlib import Path


def record(path: str) -> None:
    Path(f"{path}.started").touch()
    while Path(f"{path}.hold").exists():
        time.sleep(0.05)
    Path(f"{path}.done").touch()
