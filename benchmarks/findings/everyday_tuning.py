"""Healthy programs of the work around training, with real packages. Rules may be tuned on them."""

import collections
import hashlib
import io
import itertools
import json
import multiprocessing
import random
import re
import socket
import tarfile
import time
import urllib.request
from pathlib import Path

from inputs import LANGUAGE_MODEL
from kit import during, healthy, healthy_command, healthy_script, main, steps


@healthy
def datasets_map_tokenizes():
    import datasets
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    data = datasets.load_from_disk("inputs/arrow_text").select(range(40_000))
    data.map(
        lambda batch: tokenizer(batch["text"]),
        batched=True,
        num_proc=2,
        cache_file_name="./tokens.arrow",
    )


def count_bigrams(lines):
    words = re.findall(r"\w+", " ".join(lines))
    return collections.Counter(a[:2] + b[:2] for a, b in itertools.pairwise(words))


@healthy
def pool_counts_bigrams():
    lines = Path("inputs/corpus.txt").read_text().splitlines()
    chunks = [lines[start : start + 500] for start in range(0, len(lines), 500)]
    counts = collections.Counter()
    for _ in during(12):
        with multiprocessing.Pool(2) as pool:
            for part in pool.imap_unordered(count_bigrams, chunks):
                counts.update(part)
    print(counts.most_common(5))


@healthy
def pandas_aggregates_daily_logs():
    import pandas as pd

    days = []
    for day in during(14):
        clicks = pd.read_csv("inputs/clicks.csv")
        clicks = clicks[clicks.seconds > 1].assign(day=day)
        days.append(clicks.groupby(["day", "country", "item"]).seconds.agg(["mean", "count"]))
    pd.concat(days).to_parquet("features.parquet")


@healthy
def bpe_tokenizer_is_trained():
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    lines = Path("inputs/corpus.txt").read_text().splitlines()
    tokenizer.train_from_iterator(during(13, itertools.cycle(lines)), vocab_size=16_000)
    tokenizer.save("tokenizer.json")


@healthy
def tar_shards_are_written():
    images = sorted(Path("inputs/images").iterdir())
    for shard in during(13):
        with tarfile.open(f"shard-{shard % 8:04}.tar.gz", "w:gz") as tar:
            for image in images:
                tar.add(image, image.name)
                label = json.dumps({"class": random.randrange(1000)}).encode()
                entry = tarfile.TarInfo(f"{image.stem}.json")
                entry.size = len(label)
                tar.addfile(entry, io.BytesIO(label))


@healthy
def one_long_generation():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    model = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL)
    prompt = tokenizer("Once upon a time", return_tensors="pt")
    tokens = model.generate(
        **prompt, do_sample=True, min_new_tokens=900, max_new_tokens=900, max_time=20
    )
    print(tokenizer.decode(tokens[0]))


@healthy
def dqn_with_a_bounded_replay_buffer():
    import gymnasium
    import numpy as np
    import torch

    env, replay = gymnasium.make("CartPole-v1"), collections.deque(maxlen=50_000)
    q = torch.nn.Sequential(torch.nn.Linear(4, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2))
    optimizer = torch.optim.Adam(q.parameters())
    state, _ = env.reset(seed=0)
    for step in during(16):
        explores = random.random() < 0.2
        action = env.action_space.sample() if explores else q(torch.tensor(state)).argmax().item()
        after, reward, fell, timed_out, _ = env.step(action)
        replay.append((state, action, reward, after, not fell))
        state = env.reset()[0] if fell or timed_out else after
        if step > 500 and step % 8 == 0:
            columns = zip(*random.sample(replay, 64), strict=True)
            states, actions, rewards, afters, alive = (torch.tensor(np.array(c)) for c in columns)
            target = rewards + 0.99 * alive * q(afters).detach().amax(1)
            optimizer.zero_grad()
            (q(states)[range(64), actions] - target).square().mean().backward()
            optimizer.step()


@healthy
def grid_search_with_joblib():
    from sklearn.datasets import make_classification
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import SVC

    features, labels = make_classification(3000, 60, n_informative=20, random_state=0)
    grid = {"C": [0.1, 1, 10], "gamma": [0.001, 0.01]}
    print(GridSearchCV(SVC(), grid, n_jobs=2).fit(features, labels).best_params_)


@healthy
def checkpoint_is_converted_to_half():
    import torch
    from safetensors.torch import load, save_file

    source = Path("inputs/language_model/model.safetensors")

    def upload(path):
        digest = hashlib.sha256()
        with open(path, "rb") as file:
            for _ in steps(6):
                digest.update(file.read(3 * 2**20))
        print(path, digest.hexdigest())

    upload(source)
    save_file({k: v.to(torch.float16) for k, v in load(source.read_bytes()).items()}, "half.st")
    upload("half.st")


def serve_classifier(listener):
    import numpy as np
    from aiohttp import web

    weights = np.random.default_rng(0).normal(size=(512, 20_000))

    async def predict(request):
        scores = np.array(await request.json()) @ weights
        return web.json_response({"class": int(scores.argmax())})

    app = web.Application()
    app.router.add_post("/predict", predict)
    web.run_app(app, sock=listener)


@healthy
def aiohttp_server_is_tried_then_stopped():
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/predict"
    server = multiprocessing.Process(target=serve_classifier, args=(listener,), daemon=True)
    server.start()
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in during(14):
        features = json.dumps([random.random() for _ in range(512)]).encode()
        with client.open(url, features) as answer:
            assert "class" in json.load(answer)
        time.sleep(0.02)
    server.terminate()
    server.join()


healthy_command("make_builds_a_library", "make -j2 -f inputs/kernels/Makefile")

healthy_command(
    "file_server_under_timeout",
    "timeout 42 python -m http.server --bind 127.0.0.1 0",
    exit_code=124,
)

healthy_script(
    "pipelines_end_in_head",
    """
    set -e
    while ((SECONDS < 12)); do
      tr ' ' '\\n' <inputs/corpus.txt | sort | uniq -c | sort -rn | head -n 1000 >vocabulary.txt
      shuf inputs/corpus.txt | head -n 500 >validation.txt
      yes padding | head -n 100000 >padding.txt
    done
    test "$(wc -l <vocabulary.txt)" = 1000
    """,
)

healthy_script(
    "script_ends_with_a_sleep",
    """
    set -e
    gzip -9 <inputs/corpus.txt >corpus.txt.gz
    sha256sum corpus.txt.gz >corpus.sha256
    sleep 40
    """,
)

healthy_script(
    "stages_are_recorded_by_a_nested_run",
    """
    set -e
    cat >compress.py <<'END'
    import gzip, itertools, sys
    text = open("inputs/corpus.txt", "rb").read(2**22)
    for _ in range(3) if sys.argv[1] == "trial" else itertools.count():
        gzip.compress(text)
    END
    runvitals run -o trial -- python compress.py trial
    runvitals run -o full -- timeout 10 python compress.py full
    """,
    exit_code=124,
)


if __name__ == "__main__":
    main()
