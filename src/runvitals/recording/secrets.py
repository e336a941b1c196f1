"""Finds the secrets in command lines and in other text."""

import re

MASK = "***"
_REPLACEMENT = rf"\g<1>{MASK}"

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
# In each of the rest, group 1 is kept. Compiling them all would slow every start, so each is tried
# only on a text that has one of the pieces beside it, in any case of letters.
_IN_URLS = {
    rf"""(?i)({_WEBHOOK})[^\s"';|)]+""": ["hook", "telegram"],
    r"(://[^\s/:]{0,256}:)(?!\d{1,5}/)\S{1,512}(?=@)": ["@"],
    r"(://)[\w-]{20,512}(?=@)": ["@"],
}
_AFTER_USER = {rf"((?<!\S)(?:-u\s*|--user[\s=]+){_USER})[^\s/]\S*": ["-u"]}
_BY_SHAPE = {
    r"(\bhf_)(?:[A-Za-z0-9]{14,}|(?=[a-z]{0,13}[A-Z0-9])[A-Za-z0-9]{8,})\w*": ["hf_"],
    r"(\b(?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abp]-|wandb_v1_))[\w-]{16,}": ["-", "_"],
    r"(\bA[KS]IA)[A-Z0-9]{16}\b": ["akia", "asia"],
}
# Within a word, which may be a whole shell script, a header, a URL or JSON.
_NAMED_IN_A_WORD = [
    rf"(?i)({_NAME}{_QUOTE}\]?\s{{0,4}}[=:]\s{{0,4}}{_SCHEME}){_VALUE}",
    rf"(?i)({_FLAG}{_QUOTE}(?:,{_GAP}*|{_GAP}+))(?!--|\\\r?\n){_VALUE}{_LATER_VALUES}",
]
_IN_A_WORD = {
    **_AFTER_USER,
    r"(?i)(\bbearer\s+)[\w.~+/=-]+": ["bearer"],
    **_BY_SHAPE,
    rf"(\blogin\s+(?:--\S+\s+)*){_TOKEN}": ["login"],
}

# Messages and code speak of keys and tokens all the time, so there the value counts too.
_RANDOM = r"(?=[A-Za-z]{0,40}\d)(?=\d{0,40}[A-Za-z])[A-Za-z0-9]{10}|[A-Za-z0-9]{24}"
_LOOKS_RANDOM = rf"(?=[\w.~+/=-]{{0,40}}?(?:{_RANDOM}))"
_TEXT_VALUE = r"""(?:[bfr]?\\?"[^"\n]*"?|[bfr]?\\?'[^'\n]*'?|[^\s&"']+)"""
_COLOUR = r"\x1b\[[\d;]{0,40}m"  # loggers put these between a name and its value
_JUDGED_CHARACTERS = 80  # of a value, and of what precedes its name
_IN_TEXT = {
    **_IN_URLS,
    **_AFTER_USER,
    rf"""(['"](?:-u|--user)['"], ['"]{_USER})[^\s/'"][^\s'"]*""": ["-u"],
    rf"(?i)(\bbearer\s{{1,4}}){_LOOKS_RANDOM}[\w.~+/=-]+": ["bearer"],
    **_BY_SHAPE,
    rf"""(\blogin(?:[\s'",(]{{1,4}}--[\w-]{{1,40}}){{0,4}}[\s'",(]{{1,4}}){_TOKEN}""": ["login"],
    r"(BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY-----(?:\s|\\n){0,4})[\w+/=\s\\]{16,}": ["private key"],
}
_NAMED_IN_TEXT = (
    rf"(?i)(?P<name>{_NAME})"
    rf"(?P<link>{_QUOTE}\]?(?: ?: ?str(?= ?=))?[ \t]{{0,4}}[=:](?!=)[ \t]{{0,4}}"
    rf"""|{_QUOTE},[ \t]{{0,4}}(?=\\?["'])|[ \t]{{1,4}}(?:provided: |is |\\\n[ \t]{{0,16}})?)"""
    rf"(?P<scheme>(?:bearer|basic|token)[ \t]{{1,4}})?(?=[^\s&])"
)
_NO_SECRET = (
    r"(?:None|True|False|null|is|must|and|or|to|was|not|in|for|with|required|expected)\b(?![-_])"
    r"""|--|<|(?:""|'')(?!["'])|[A-Za-z_][\w.]*[(\[]|(?:self|args|cfg|config|os|settings)\."""
)


def masked_text(text: str) -> str:
    """A message or a line of code, without its secrets. If it had any, it loses its colours."""
    plain = re.sub(_COLOUR, "", text)
    return text if (masked := _masked_plain_text(plain)) == plain else masked


def _masked(text: str, secrets: dict[str, list[str]]) -> str:
    folded = text.casefold()
    for secret, pieces in secrets.items():
        if any(piece in folded for piece in pieces):
            text = re.sub(secret, _REPLACEMENT, text)
    return text


def _masked_plain_text(text: str) -> str:
    text = _masked(text, _IN_TEXT)
    if not _HAS_NAME.search(text):
        return text
    pieces: list[str] = []
    named, values = re.compile(_NAMED_IN_TEXT), re.compile(_TEXT_VALUE)
    kept_from = position = 0
    while found := named.search(text, position):
        position = found.end()
        if _is_secret(found) and (whole := values.match(text, position)):
            value = whole[0]
            closing = "" if value[-1] in "\"'" else value[len(value.rstrip(",;)]}")) :]
            pieces += text[kept_from:position], MASK + closing
            kept_from = position = whole.end()
    return "".join(pieces) + text[kept_from:]


def _is_secret(found: re.Match[str]) -> bool:
    name, link, (start, end) = found["name"], found["link"], found.span()
    before = found.string[max(0, start - _JUDGED_CHARACTERS) : start]
    value = found.string[end : end + _JUDGED_CHARACTERS]
    if re.match(_NO_SECRET, value):
        return False
    if re.match(rf"""[bfr]?\\?["']?{_LOOKS_RANDOM}""", value):
        return True
    if re.search(r"(?<![\w-])-[\w.-]*$", before):  # a flag, unless it is the subject of a sentence
        return not link.startswith(":")
    if "=" not in link and ":" not in link:
        return False
    is_variable = name.isupper() and before.endswith("_") and "=" in link
    is_parameter = re.search(r"[?&][\w.-]*$", before) and link == "="
    is_telling = re.match(f"(?i){_ANY_WORD}|authorization|cookie|pwd?$", name)
    return bool(is_variable or is_parameter or is_telling or found["scheme"])


def masked_word(word: str, previous: str) -> str:
    """A word of a command line, without its secrets."""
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
    word = _masked(word, _IN_URLS)
    for secret in _NAMED_IN_A_WORD if has_name else ():
        word = re.sub(secret, _REPLACEMENT, word)
    return _masked(word, _IN_A_WORD)
