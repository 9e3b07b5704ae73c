"""Every link in the manual, and every page that a source file names, leads somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
SOURCES = ("bench", "cmake", "examples", "importer", "include", "python", "tests", "tools")


def leads_somewhere(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_links_between_pages():
    links = [
        (page, link)
        for page in [*PAGES, ROOT / "examples/README.md"]
        for link in re.findall(r"\]\(([^):\s]+)\)", page.read_text())
    ]
    assert len(links) > 50
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_pages_that_sources_name():
    files = [path for folder in SOURCES for path in (ROOT / folder).rglob("*") if path.is_file()]
    named = {
        (path.name, name.decode())
        for path in [*files, *PAGES]
        if path.suffix != ".pyc"
        for name in re.findall(rb"docs/[\w-]+\.md", path.read_bytes())
    }
    assert len(named) > 5
    assert [(file, name) for file, name in named if not (ROOT / name).exists()] == []
