"""An asyncio service memoizes a table for each request, by a key that has the time in it."""

import asyncio
import functools
import os
import time

import numpy as np
import pandas as pd
from kit import blame, during


def memoize(function):
    results = {}

    @functools.wraps(function)
    async def wrapper(*key):
        if key not in results:
            results[key] = await function(*key)
        return results[key]

    return wrapper


@memoize
async def daily_table(shop, as_of):
    await asyncio.sleep(0.1)
    rows = np.arange(50_000)
    return pd.DataFrame({"item": rows, "price": rows / 7, "sold": rows % (shop + 2)})


async def serve():
    revenues = []
    for request in during(32):
        table = await daily_table(request % 5, time.time())
        revenues.append(float(table.price @ table.sold))


blame(os.getpid())
asyncio.run(serve())
