"""An evaluation meets a rate limit, logs it, and sleeps for 35 s as it was told to."""

import asyncio
import logging


class RateLimitError(Exception):
    retry_after = 35


async def complete(prompt, attempt):
    """Stand in for a model's API."""
    await asyncio.sleep(0.03)
    if (prompt, attempt) == (120, 0):
        raise RateLimitError("429 Too Many Requests")
    return "an answer"


async def evaluate():
    for prompt in range(160):
        try:
            answer = await asyncio.create_task(complete(prompt, 0))
        except RateLimitError as error:
            logging.exception("prompt %d will be sent again", prompt)
            await asyncio.sleep(error.retry_after)
            answer = await complete(prompt, 1)
        print(prompt, answer, flush=True)


asyncio.run(evaluate())
