"""More healthy programs of the work around training, written without a look at the rules.

Never tune on them.
"""

import concurrent.futures
import itertools
import multiprocessing
from pathlib import Path

from inputs import EMBEDDING_MODEL, LANGUAGE_MODEL
from kit import during, healthy, healthy_command, healthy_script, main


def batches_of_lines(size):
    lines = Path("inputs/corpus.txt").read_text().splitlines()
    return (lines[start : start + size] for start in range(0, len(lines), size))


@healthy
def datasets_are_cleaned_and_exported():
    import datasets

    def describe(row):
        words = row["text"].split()
        trigrams = set(zip(words, words[1:], words[2:], strict=False))
        return {"words": len(words), "variety": len(trigrams) / len(words)}

    data = datasets.load_from_disk("inputs/arrow_text")
    data = datasets.concatenate_datasets([data] * 3)
    data = data.map(describe, num_proc=2, cache_file_name="./described.arrow")
    data = data.filter(lambda row: row["words"] > 50, num_proc=2, cache_file_name="./kept.arrow")
    data.shuffle(seed=0, keep_in_memory=True).to_parquet("clean.parquet")


def make_thumbnail(path):
    from PIL import Image

    with Image.open(path) as image:
        image.resize((256, 192), Image.Resampling.LANCZOS).save(f"{path.stem}.png")


@healthy
def executor_resizes_images():
    images = sorted(Path("inputs/images").iterdir())
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for _ in during(12):
            list(pool.map(make_thumbnail, images))


@healthy
def pandas_joins_features_in_chunks():
    import pandas as pd

    clicks = pd.read_csv("inputs/clicks.csv")
    users = clicks.groupby("user").seconds.agg(["mean", "std", "count"])
    for epoch in during(12):
        for n, chunk in enumerate(pd.read_csv("inputs/clicks.csv", chunksize=200_000)):
            joined = pd.get_dummies(chunk.join(users, on="user"), columns=["country"])
            joined.sample(frac=1, random_state=epoch).to_parquet(f"part-{n}.parquet")


@healthy
def corpus_is_packed_into_a_token_file():
    import numpy as np
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file("inputs/language_model/tokenizer.json")
    with open("train.bin", "wb") as file:
        for lines in during(14, itertools.cycle(batches_of_lines(1000))):
            ids = [n for encoding in tokenizer.encode_batch(lines) for n in encoding.ids]
            np.array(ids, np.uint16).tofile(file)


@healthy
def completions_are_sampled_in_batches():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL)
    completions = []
    for lines in during(13, batches_of_lines(4)):
        prompts = tokenizer([line[:80] for line in lines], padding=True, return_tensors="pt")
        tokens = model.generate(**prompts, do_sample=True, top_p=0.9, max_new_tokens=24)
        completions += tokenizer.batch_decode(tokens, skip_special_tokens=True)
    Path("completions.txt").write_text("\n".join(completions))


@healthy
def corpus_is_embedded():
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(EMBEDDING_MODEL)
    model, vectors = AutoModel.from_pretrained(EMBEDDING_MODEL), []
    with torch.inference_mode():
        for lines in during(14, batches_of_lines(16)):
            batch = tokenizer(lines, padding=True, truncation=True, return_tensors="pt")
            mask = batch["attention_mask"].unsqueeze(-1)
            vectors.append((model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1))
    torch.save(torch.cat(vectors), "vectors.pt")


@healthy
def perplexity_is_evaluated():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(LANGUAGE_MODEL)
    model, losses = AutoModelForCausalLM.from_pretrained(LANGUAGE_MODEL), []
    with torch.no_grad():
        for [line] in during(13, batches_of_lines(1)):
            tokens = tokenizer(line, return_tensors="pt").input_ids
            losses.append(model(tokens, labels=tokens).loss)
    print("perplexity", torch.stack(losses).mean().exp().item())


@healthy
def policy_learns_from_rollout_workers():
    import gymnasium
    import torch

    envs = gymnasium.make_vec("Acrobot-v1", 3, vectorization_mode="async")
    policy = torch.nn.Sequential(torch.nn.Linear(6, 64), torch.nn.Tanh(), torch.nn.Linear(64, 3))
    optimizer = torch.optim.Adam(policy.parameters())
    states, _ = envs.reset(seed=0)
    for _ in during(14):
        log_odds, rewards = [], []
        for _ in range(256):
            choice = torch.distributions.Categorical(logits=policy(torch.tensor(states)))
            actions = choice.sample()
            states, reward, *_ = envs.step(actions.numpy())
            log_odds.append(choice.log_prob(actions))
            rewards.append(torch.tensor(reward))
        returns = torch.stack(rewards).flip(0).cumsum(0).flip(0)
        optimizer.zero_grad()
        (torch.stack(log_odds) * (returns.mean() - returns)).mean().backward()
        optimizer.step()
    envs.close()


@healthy
def random_forest_is_fitted_and_saved():
    import joblib
    from sklearn.datasets import make_classification
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.model_selection import cross_val_score

    features, labels = make_classification(20_000, 40, n_informative=20, random_state=0)
    print(cross_val_score(RandomForestClassifier(20), features, labels, cv=4, n_jobs=2))
    joblib.dump(RandomForestClassifier(80).fit(features, labels), "forest.joblib", compress=3)


@healthy
def checkpoints_are_averaged_and_checked():
    import torch
    from safetensors.torch import load_file, save_file

    def check(weights):
        for tensor in during(5, itertools.cycle(weights.values())):
            assert tensor.float().isfinite().all()

    path = "inputs/embedding_model/model.safetensors"
    check(load_file(path))
    saved = [{name: t.clone() for name, t in load_file(path).items()} for _ in range(5)]
    mean = {name: torch.stack([s[name].float() for s in saved]).mean(0) for name in saved[0]}
    del saved
    save_file(mean, "mean.safetensors")
    check(mean)


healthy_command("pytest_runs_on_two_workers", "python -m pytest -q -n 2 inputs/test_factors.py")

healthy_script(
    "packages_are_compiled_to_bytecode",
    """
    set -e
    packages=$(python -c "import pandas; print(pandas.__path__[0])")
    while ((SECONDS < 12)); do
      PYTHONPYCACHEPREFIX=$PWD/bytecode python -m compileall -f -q -j 2 "$packages"
    done
    """,
)

healthy_script(
    "shards_are_compressed_with_xargs",
    """
    set -e
    split -n l/8 inputs/corpus.txt shard-
    touch progress.log
    tail -f progress.log &
    trap "kill $!" EXIT
    while ((SECONDS < 12)); do
      ls shard-?? | xargs -P 2 -n 1 gzip -9 --keep --force
      zcat shard-aa.gz | head -n 1 >>progress.log
    done
    tar cf shards.tar shard-*.gz
    """,
)

healthy_script(
    "uvicorn_server_is_tried_then_killed",
    """
    set -e
    cat >app.py <<'END'
    from fastapi import FastAPI
    from sklearn.datasets import load_digits
    from sklearn.neighbors import KNeighborsClassifier

    app, (images, labels) = FastAPI(), load_digits(return_X_y=True)
    model = KNeighborsClassifier().fit(images, labels)

    @app.get("/digit/{n}")
    def digit(n: int):
        return int(model.predict(images[n : n + 1])[0])
    END
    python -m uvicorn app:app --uds model.sock --log-level warning &
    server=$!
    trap 'kill $server; wait $server || true' EXIT
    until test -S model.sock; do kill -0 $server; sleep 0.5; done
    python - <<'END'
    import time
    import httpx

    client = httpx.Client(transport=httpx.HTTPTransport(uds="model.sock"), timeout=60)
    for n in range(300):
        client.get(f"http://localhost/digit/{n}").raise_for_status()
        time.sleep(0.03)
    END
    """,
)

healthy_script(
    "script_waits_for_a_checkpoint",
    """
    set -e
    (sleep 16 && cp inputs/embedding_model/model.safetensors partial && mv partial checkpoint) &
    until test -f checkpoint; do sleep 2; done
    sha256sum checkpoint
    """,
)


if __name__ == "__main__":
    main()
