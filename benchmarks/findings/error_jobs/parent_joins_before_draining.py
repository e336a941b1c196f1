"""The parent joins its workers before it reads their queue, so they can never flush and end."""

import multiprocessing

import tiny
from truth import accept


def embed(results):
    model, rows = tiny.mlp(), []
    for _ in range(250):
        rows.append(model(tiny.batch()[0]).detach().numpy())
        tiny.compute()
    results.put(rows)


def gather(workers, results):
    accept("stalled", "join")
    for worker in workers:
        worker.join()  # fault: join
    return [results.get() for _ in workers]


if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    workers = [context.Process(target=embed, args=(results,)) for _ in range(2)]
    for worker in workers:
        worker.start()
    print(len(gather(workers, results)))
