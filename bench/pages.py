"""The manual's pages, by section, for the benchmark and the tests that run their examples."""

import re
from pathlib import Path

from bench.common import ROOT

_FIRST = [ROOT / "docs" / "install.md", ROOT / "README.md"]
PAGES = list(dict.fromkeys(_FIRST + sorted(ROOT.glob("docs/*.md"))))


def sections(page: Path) -> dict[str, str]:
    """The text under each heading, by the anchor that GitHub gives it."""
    parts = re.split(r"^#+ (.*)\n", page.read_text(encoding="utf-8"), flags=re.M)
    anchors = (re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in parts[1::2])
    return dict(zip(anchors, parts[2::2], strict=True))


def examples(text: str, language: str) -> list[str]:
    return re.findall(f"```{language}\n(.*?)```", text, re.S)


def blocks(place: str, language: str) -> list[str]:
    """The examples at `page.md` or `page.md#anchor` in docs/."""
    name, _, anchor = place.partition("#")
    found = sections(ROOT / "docs" / name)
    return examples(found[anchor] if anchor else "".join(found.values()), language)
