"""The Celery application that the worker runs and the scenarios call."""

import time
from typing import Any

from celery import Celery

app = Celery("tasks", backend="rpc://")


@app.task(name="add")
def add(left: int, right: int) -> int:
    return left + right


@app.task(name="now")
def now() -> float:
    return time.time()


@app.task(name="divide")
def divide(left: int, right: int) -> float:
    return left / right


@app.task(name="succeed_after", bind=True)
def succeed_after(self: Any, retries: int) -> int:
    if self.request.retries < retries:
        raise self.retry(countdown=0.1)
    return int(self.request.retries)
