"""Command lines are kept without their secrets, and otherwise as they were."""

import shlex

import pytest

from runvitals.recording.command import masked, title

SECRET = "Zq7xW3vK9mB2nC8dF4gH6jL1"


@pytest.mark.parametrize("in_a_script", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        "--api-key SECRET",
        "--api_key=SECRET",
        "--apiKey SECRET",
        "--token=SECRET",
        "--hub_token SECRET",
        "-password SECRET",
        "--password 'two SECRET words'",
        "--password='two SECRET words'",
        "--aws-secret-access-key SECRET",
        "HF_TOKEN=SECRET",
        "+logger.wandb.api_key=SECRET",
        "hf_SECRET",
        "--model=hf_SECRET",
        "sk-proj-SECRET",
        "ghp_SECRET",
        "postgres://me:SECRET@db/x",
        "redis://:SECRET@db",
        "--url=https://me:p@ss/SECRET@db/x",
        "https://SECRET@example.com/repo",
        "'https://example.com/x?a=1&X-Amz-Signature=SECRET&b=2'",
        "-H 'Authorization: Bearer SECRET'",
        "-H 'X-Api-Key: SECRET'",
        "-u me:SECRET",
        """--config '{"api_key": "SECRET", "lr": 1}'""",
        "wandb login SECRET",
        "--api-key \\\n  SECRET",
        "'--api-key' 'SECRET'",
        '"--api-key SECRET"',
        "--args=--api-key SECRET",
        "--api-key first SECRET",
        "--api-keys SECRET",
        "--wandbKey SECRET",
        "-uuser:SECRET",
        "https://me@corp.example:SECRET@db/x",
        "https://me:a#b?SECRET@db/x",
        """-c "os.environ['HF_TOKEN']='SECRET'" """,
        """-c "run(['x', '--token', 'SECRET'])" """,
    ],
)
def test_a_secret_is_masked(line, in_a_script):
    line = f"prog {line.replace('SECRET', SECRET)} --epochs 3"
    words = ["sh", "-c", line] if in_a_script else shlex.split(line.replace("\\\n", ""))
    kept = " ".join(masked(words))
    assert SECRET[:6] not in kept
    assert "***" in kept
    assert kept.endswith("--epochs 3")


@pytest.mark.parametrize(
    "line",
    [
        "python -u train.py --max-tokens 100 --tokenizer gpt2 --max_new_tokens=5",
        "python train.py --hf_model_path hf_datasets/x --monkey 3 --token-file t.txt",
        "python train.py --use-auth-token --lr 3e-4 https://example.com:8080/a@b",
        "docker run -u 1000:1000 image --eos_token </s> --mask-token [MASK]",
        "python train.py --bypass 1 --keyframes 8 git@example.com:a/b.git",
    ],
)
def test_ordinary_arguments_are_kept(line):
    assert masked(line.split()) == line.split()
    assert masked(["sh", "-c", line])[2] == line


def test_a_long_command_is_shortened_after_masking():
    kept = masked(["x" * 80, f"https://me:{SECRET * 2}@db/" + "y" * 10**6, "more"], characters=100)
    assert kept == ["x" * 80, "https://me:***@db/y..."]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("/usr/bin/python -u src/train.py --config c.py", "train.py"),
        ("python -m vllm.serve", "vllm.serve"),
        ("python -m torch.distributed.run --nproc 2 train.py", "train.py"),
        ("./bin/server -m model.gguf", "server"),
        ("sh -c 'python train.py'", "sh"),
    ],
)
def test_title(line, expected):
    assert title(shlex.split(line)) == expected
