"""Every link, anchor and repository path in the README, the changelog and the manual exists."""

import json
import os
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]
PAGES = [
    REPOSITORY / "README.md",
    REPOSITORY / "CHANGELOG.md",
    REPOSITORY / "CONTRIBUTING.md",
    *sorted((REPOSITORY / "docs").rglob("*.md")),
]
FOLDERS = [".ci", "bench", "cli", "cmake", "docs", "fuzz", "include", "python", "site", "src", "tests", "tools", "web"]
BUILT = "web/dist"
FENCED = re.compile(r"^ *```.*?^ *```", re.M | re.S)
# From the repository's root, or as the benchmark's server has it: /bench/NAME.js.
PATH = re.compile(rf"(?<![\w./-])/?((?:{'|'.join(map(re.escape, FOLDERS))})/[\w./*-]*)")
SOURCE_NAME = re.compile(r"[\w/*]+\.(?:cpp|h|py|ts|wgsl)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page: Path, link: str) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.fixture(scope="module")
def files() -> list[str]:
    found = []
    for top in FOLDERS:
        for folder, subfolders, names in os.walk(REPOSITORY / top):
            subfolders[:] = [name for name in subfolders if name != "node_modules"]
            found += [f"{folder}/{name}" for name in names]
    return found


@each_page
def test_links_lead_somewhere(page: Path) -> None:
    links = [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]
    assert [link for link in links if not leads_somewhere(page, link)] == []


@each_page
def test_paths_in_code_exist(page: Path, files: list[str]) -> None:
    spans = re.findall(r"`([^`]+)`", prose(page))
    paths = [path.rstrip("./") for path in PATH.findall("\n".join(spans + FENCED.findall(page.read_text())))]
    assert [path for path in paths if not path.startswith(BUILT) and not any(REPOSITORY.glob(path))] == []
    names = [span for span in spans if SOURCE_NAME.fullmatch(span)]
    assert [name for name in names if not any(fnmatch(file, f"*/{name}") for file in files)] == []


def test_files_are_named_with_the_current_version() -> None:
    version = json.loads((REPOSITORY / "package.json").read_text())["version"]
    named = re.compile(r"kiln[\w-]*-(\d+\.\d+\.\d+)")
    pages = [PAGES[0], *PAGES[2:], *(REPOSITORY / "site").glob("*.html")]
    assert [page for page in pages if set(named.findall(page.read_text())) - {version}] == []


def test_the_readme_leads_to_every_page() -> None:
    readme = (REPOSITORY / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"]({page.relative_to(REPOSITORY)})" not in readme] == []


def test_the_walkthrough_quotes_the_golden_files() -> None:
    golden = [path.read_text() for path in (REPOSITORY / "tests/compile/golden").iterdir()]
    page = (REPOSITORY / "docs/internals/walkthrough.md").read_text()
    listings = re.findall(r"^```(?:text|wgsl)\n(.*?)^```", page, re.M | re.S)
    assert listings
    assert [listing for listing in listings if not any(listing in text for text in golden)] == []
