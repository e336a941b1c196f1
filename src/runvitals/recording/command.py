"""Command lines as a recording keeps them: without secrets, and of a bounded length."""

import re

from runvitals.core.text import decode

MASK = "***"
_SCANNED_CHARACTERS = 65536  # of one word; far more than is ever kept

# These make a secret of a name that they end: `--hf-token`, but not `--token-budget`.
_LAST_WORD = (
    r"(?<![a-z])(?:key|pass|pw|pwd|pat|auth|authorization|cookie|sig|signature)"
    r"|(?-i:(?<=[a-z])Key)|(?<!(?:bos|eos|pad|unk|sep|cls|ask)[-_])token"
)
# These do so anywhere in a name (`--secret-key-base`), unless a word follows that only describes.
_ANY_WORD = (
    r"(?:api|access|secret|private|account|license)[-_]?key|(?:api|access|auth|bot|hf|hub)[-_]?token"
    r"|secret|password|passwd|passphrase|credential|webhook(?:\.?url)?"
)
_DESCRIBES = (
    r"(?:name|file|filename|path|dir|folder|id|env|var|type|mode|format|header|stdin|store|manager"
    r"|provider|len|length|size|count|port|timeout|ttl|enabled|required)s?(?-i:(?![a-z]))"
)
_NEXT_WORD = (
    rf"[-_](?!{_DESCRIBES})[a-z0-9]{{1,20}}|(?!{_DESCRIBES})(?-i:(?<=[a-z])[A-Z][a-z]{{1,20}})"
)
_NAME = (
    rf"(?:(?:{_LAST_WORD})(?:[-_](?:value|string|base64|b64|hex|\d))?"
    rf"|(?:{_ANY_WORD})s?(?:{_NEXT_WORD}){{0,4}})"
)
_FLAG = rf"(?<![\w-])-[\w.-]{{0,80}}?{_NAME}"
_QUOTE = r"""\\?["']?"""
_GAP = r"(?:\s|\\\r?\n)"  # a script's line may be continued
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|[^\s&]+)"""
_SCHEME = r"(?:(?:bearer|basic|token)\s+)?"
_TOKEN = r"(?=[\w-]{0,200}\d)\w[\w-]{15,}"  # what looks like one, whatever it follows
_USER = r"(?!\d+:\d+(?!\S))[^\s:/]{1,256}:"  # as in `curl -u name:password`, but not `uid:gid`
# A flag may take several values. They end at a flag, a path, a setting, a program or a file's name.
_NO_VALUE = (
    r"""["']?(?:[-\\/~]|\.{1,2}/|\d?[<>]|[\w.+/-]+=[^=\s]"""
    r"""|(?:python[\d.]*|(?:ba|z)?sh|torchrun|accelerate|deepspeed|[\w./-]+\.[a-z]{1,5})(?![\w.-]))"""
)
_LATER_VALUES = (
    rf"""(?:(?<![;|)])(?:[ \t]|\\\r?\n)+(?!#|{_NO_VALUE})(?:"[^"]*"?|'[^']*'?|[^\s&;|<>)]+))*"""
)
_WEBHOOK = (
    r"hooks\.slack(?:-gov)?\.com/\w+/|office(?:365)?\.com/webhook\w*/"
    r"|api\.telegram\.org/(?:file/)?bot|https?://[\w.:/-]{1,200}?/(?:web)?hooks?/"
)

# Patterns with _NAME in them are slow to compile, so they are tried only where this one matches.
_HAS_NAME = re.compile(f"(?i){_LAST_WORD}|{_ANY_WORD}")
_SECRET_SETTING = rf"(?is)([\w.+/-]{{0,80}}?{_NAME}=).+"
# Within a word, which may be a whole shell script, a header, a URL or JSON. Group 1 is kept.
_SECRETS = [
    rf"""(?i)({_WEBHOOK})[^\s"';|)]+""",
    r"(://[^\s/:]{0,256}:)(?!\d{1,5}/)\S{1,512}(?=@)",
    r"(://)[\w-]{20,512}(?=@)",
    rf"(?i)({_NAME}{_QUOTE}\]?\s{{0,4}}[=:]\s{{0,4}}{_SCHEME}){_VALUE}",
    rf"(?i)({_FLAG}{_QUOTE}(?:,{_GAP}*|{_GAP}+))(?!--|\\\r?\n){_VALUE}{_LATER_VALUES}",
    rf"((?<!\S)(?:-u\s*|--user[\s=]+){_USER})[^\s/]\S*",
    r"(?i)(\bbearer\s+)[\w.~+/=-]+",
    r"(\bhf_)(?:[A-Za-z0-9]{14,}|(?=[a-z]{0,13}[A-Z0-9])[A-Za-z0-9]{8,})\w*",
    r"(\b(?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|wandb_v1_))[\w-]{16,}",
    r"(\bA[KS]IA)[A-Z0-9]{16}\b",
    rf"(\blogin\s+(?:--\S+\s+)*){_TOKEN}",
]


def masked(command: list[str], characters: int = 8000) -> list[str]:
    words: list[str] = []
    previous = ""
    for word in command:
        word = decode(word[:_SCANNED_CHARACTERS])
        safe = _mask(word, previous)
        if len(safe) >= characters:
            return [*words, safe[:characters] + "..."]
        words.append(safe)
        characters -= len(safe) + 1
        previous = MASK if safe == MASK else word
    return words


def title(command: list[str]) -> str:
    """What a person would call the job: `train.py` rather than `python`."""
    for flag, word in zip(["", *command], command, strict=False):
        if word.endswith((".py", ".sh")) and not re.search(r"[\s=]", word.rpartition("/")[2]):
            return word.rpartition("/")[2]
        is_module = flag == "-m" and re.search(r"python|torchrun|accelerate", command[0])
        if is_module and not word.startswith("torch.distributed"):
            return word
    return command[0].rpartition("/")[2] if command else "the job"


def _mask(word: str, previous: str) -> str:
    is_value = not word.startswith("--") and not word.endswith(".py")
    if is_value and _HAS_NAME.search(flag := previous[-200:]) and re.search(f"(?i){_FLAG}$", flag):
        return MASK
    if previous == MASK and not re.match(_NO_VALUE, word):
        return MASK
    if previous == "login" and re.fullmatch(_TOKEN, word):
        return MASK
    if previous in ("-u", "--user") and (user := re.match(f"{_USER}(?!/)", word)):
        return user[0] + MASK
    if (has_name := _HAS_NAME.search(word)) and (setting := re.fullmatch(_SECRET_SETTING, word)):
        return setting[1] + MASK
    for secret in _SECRETS:
        if has_name or _NAME not in secret:
            word = re.sub(secret, rf"\g<1>{MASK}", word)
    return word
