"""Command lines are kept without their secrets, and otherwise as they were."""

import shlex

import pytest

from runvitals.recording.command import masked, title
from runvitals.recording.secrets import masked_text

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
        "--secret-key-base SECRET",
        "--secretKeyBase=SECRET",
        "secret_key_base=SECRET",
        "--db-password-prod SECRET",
        "--api-key-2 SECRET",
        "--token-value SECRET",
        "HF_TOKEN_WRITE=SECRET",
        "--access-tokens SECRET",
        "https://hooks.slack.com/services/T0/B0/SECRET",
        "https://open.feishu.cn/open-apis/bot/v2/hook/SECRET",
        "--notify https://chat.example.com:8065/hooks/SECRET",
        "https://hooks.zapier.com/hooks/catch/1/SECRET",
        "http://example.com/api/webhook/SECRET",
        "--notify=https://discord.com/api/webhooks/123/SECRET",
        "https://corp.webhook.office.com/webhookb2/a@b/IncomingWebhook/SECRET/c",
        "'https://x.logic.azure.com/workflows/1/triggers/manual/paths/invoke?sp=1&sig=SECRET'",
        "https://api.telegram.org/bot123:SECRET/sendMessage",
        "--webhook https://example.com/SECRET",
        "--alert-webhook-url=https://example.com/SECRET",
        "SLACK_WEBHOOK_URL=https://example.com/SECRET",
        "notify.webhook.url=https://example.com/SECRET",
        "--webhooks https://example.com/a https://example.com/SECRET",
        "--api-keys a 'b c' \\\n  x/SECRET==",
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
        "python train.py --tokenizer-name gpt2 --key-file id.pem --secret-name db --key-dim 64",
        "python train.py --token-budget 9 --max-token-length 5 --api-key-env KEY --secretName db",
        "python train.py --password-file p --webhook-timeout 5 SECRET_KEY_PATH=k --pass-at-k 1",
        "python src/hooks/train.py s3://bucket/hooks/data https://example.com/hooks.html",
        "docker login --password-stdin registry https://discord.com/channels/1",
    ],
)
def test_ordinary_arguments_are_kept(line):
    assert masked(line.split()) == line.split()
    assert masked(["sh", "-c", line])[2] == line


@pytest.mark.parametrize(
    "rest",
    ["train.py x", "./run x", "python3 -m x", "conf/a.yaml", "lr=3", "-v x", "-- job", "/data x"],
)
def test_the_values_of_a_secret_flag_end_where_something_else_begins(rest):
    line = f"prog --api-keys a b c {rest}"
    assert " ".join(masked(line.split())) == f"prog --api-keys *** *** *** {rest}"
    assert masked(["sh", "-c", line])[2] == f"prog --api-keys *** {rest}"


@pytest.mark.parametrize("rest", ["; echo x", " && echo x", " | tee x", " 2>log", "\necho x"])
def test_the_values_of_a_secret_flag_end_with_their_command(rest):
    assert masked(["sh", "-c", f"prog --token a b{rest}"])[2] == f"prog --token ***{rest}"
    assert masked(["sh", "-c", f"prog --token a{rest}"])[2].endswith(rest.lstrip(";"))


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


@pytest.mark.parametrize("secret", [SECRET, "hunter2"])
@pytest.mark.parametrize(
    "text",
    [
        "cannot reach postgres://me:SECRET@db/x",
        "401 for url: https://example.com/a?key=SECRET&b=1",
        "Command '['prog', '--api-key', 'SECRET', '--lr', '3']' returned non-zero exit status 1.",
        "Command '['curl', '-u', 'me:SECRET']' timed out",
        "unrecognized arguments: --token SECRET",
        "client = Client(api_key='SECRET', retries=3)",
        'password: str = "SECRET"',
        'os.environ["MY_TOKEN"] = "SECRET"',
        "{'Authorization': 'Bearer SECRET'}",
        '{\\"password\\": \\"SECRET\\"}',
        "Invalid password: SECRET",
        "env WANDB_API_KEY=SECRET python train.py",
    ],
)
def test_a_secret_in_a_message_or_in_code_is_masked(text, secret):
    kept = masked_text(f"first line\n{text}\nlast line".replace("SECRET", secret))
    assert secret[:6] not in kept
    assert kept.startswith(f"first line\n{text[:8]}")
    assert kept.endswith("\nlast line")


@pytest.mark.parametrize(
    "text",
    [
        "invalid key: SECRET",
        "Incorrect API key provided: SECRET.",
        "Bearer SECRET has expired",
        "wandb.login(key='SECRET')",
        "login('SECRET')",
        "KeyError: 'hf_SECRET'",
        "-----BEGIN PRIVATE KEY-----\nSECRET\n-----END PRIVATE KEY-----",
    ],
)
def test_what_looks_like_a_secret_needs_less_of_a_name(text):
    assert SECRET[:6] not in masked_text(text.replace("SECRET", SECRET))


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'fox'",
        "invalid key: foo",
        "Key 'lr' is not in struct\n    full_key: optim.lr",
        'Missing key(s) in state_dict: "layer1.0.conv1.weight"',
        "unexpected token: '<eos>'",
        "the bearer token is missing",
        "argument --api-key: expected one argument",
        "the following arguments are required: --hf-token",
        "--password is required",
        "best = max(scores, key=len)",
        "key = self.k_proj(x)",
        "if token == 'end': pass",
        "model = load(name, token=token, api_key=args.api_key, password=None)",
        "password = os.environ['PASSWORD']",
        "Invalid signature: (x: int) -> None",
        "Error in forward pass: shape mismatch",
    ],
)
def test_ordinary_messages_and_code_are_kept(text):
    assert masked_text(text) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("\x1b[36mpassword\x1b[0m=\x1b[35mhunter2\x1b[0m", "password=***"),
        ("\x1b[31mno secret here\x1b[0m", "\x1b[31mno secret here\x1b[0m"),
        ("curl --api-key \\\n  hunter2 host", "curl --api-key \\\n  *** host"),
    ],
)
def test_colours_and_continued_lines_hide_no_secret(text, masked):
    assert masked_text(text) == masked
