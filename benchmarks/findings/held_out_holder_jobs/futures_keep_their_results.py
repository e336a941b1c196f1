"""The futures are kept to check for errors at the end, and each keeps the image it returned."""

import os
from concurrent.futures import ThreadPoolExecutor

from kit import blame, paced
from PIL import Image


def convert(number):
    return Image.new("RGB", (640, 480), (number % 255, 0, 0)).rotate(180)


def convert_all():
    futures, names = [], []
    with ThreadPoolExecutor(2) as pool:
        for number in paced():
            futures.append(pool.submit(convert, number))
            names.append(f"{number}.png")
    print(sum(each.exception() is not None for each in futures), "failed")


blame(os.getpid())
convert_all()
