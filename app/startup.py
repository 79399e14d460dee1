"""What the server does once, when it starts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from uncertainty_lab.shared import process


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    process.prepare()
    yield
