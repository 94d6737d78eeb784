"""What HTCondor's and DAGMan's logs say about a job that did not end well."""

import re
from pathlib import Path

NOT_RUN = "it did not run"


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def endings(stem: Path) -> int:
    """How often the job with these logs has ended or been removed."""
    return len(re.findall(r"^00[59] \(", _read(stem.with_suffix(".log")), re.MULTILINE))


def last_words(stem: Path) -> str:
    words = _read(stem.with_suffix(".err")).strip().rpartition("\n")[2]
    if re.search(r"No module named '?(jetsieve|distributed)\b", words):
        words += ". The job's Python lacks jetsieve: add --ship-environment"
    return words


def why_it_ended(stem: Path) -> str:
    """Why HTCondor held or removed the job's last try, or else that try's last words."""
    log = re.split(r"^000 \(", _read(stem.with_suffix(".log")), flags=re.MULTILINE)[-1]
    events = dict(re.findall(r"^(005|009|012) \(.*\n\s*(.*)", log, re.MULTILINE))
    if reason := events.get("012") or events.get("009"):
        return f"{'held' if '012' in events else 'removed'}: {reason}"
    if "005" not in events:
        return NOT_RUN
    return f"{events['005'].partition(') ')[2]}: {last_words(stem)}".rstrip(": ")


def dagman_error(dag: Path) -> str:
    """Return DAGMan's own first errors, such as why it could not submit a job; or nothing."""
    said = _read(dag.with_name(f"{dag.name}.lib.err")).splitlines()
    for line in _read(dag.with_name(f"{dag.name}.dagman.out")).splitlines():
        # Each line begins with the date and the time.
        words = line.split(maxsplit=2)[-1] if line.strip() else ""
        if re.search(r"\berror\b|failed", words, re.IGNORECASE) and not re.search(
            r"DAGMAN_\w+|\bDone\b.*\bFailed\b|0 job\(s\)", words
        ):
            said.append(words)
    return " ".join(list(dict.fromkeys(filter(None, map(str.strip, said))))[:3])


def lacked_memory(reason: str) -> bool:
    """Sites hold such jobs under many codes, but they all name it. The kernel's killer sends 9."""
    return bool(re.search(r"memory|signal 9\b", reason, re.IGNORECASE))
