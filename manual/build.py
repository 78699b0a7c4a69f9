"""Renders the manual as static files, to lie one folder below the demos: `python build.py OUT`."""

import json
import mimetypes
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pages import convert

MANUAL = Path(__file__).resolve().parent
REPOSITORY = MANUAL.parent
DOCS = REPOSITORY / "docs"
README = REPOSITORY / "README.md"

Navigation = list[Any]


def is_image(file: Path) -> bool:
    return (mimetypes.guess_type(file)[0] or "").startswith("image/")


def place(file: Path) -> Path:
    """Where a file of the repository lies among the manual's sources."""
    if file == README:
        return Path("index.md")
    path = file.relative_to(DOCS if file.is_relative_to(DOCS) else REPOSITORY)
    return path if file.suffix == ".md" or is_image(file) else Path("source", f"{path}.md")


def gather(file: Path, sources: Path) -> None:
    """Adds a file and all that it links to. One that is neither a page nor an image gets a page that lists it."""
    copy = sources / place(file)
    if copy.exists():
        return
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, copy)

    def relink(link: str) -> str:
        url = urlsplit(link)
        if url.scheme or not url.path:
            return link
        target = (file.parent / unquote(url.path)).resolve()
        if not (target.is_file() and target.is_relative_to(REPOSITORY)):
            sys.exit(f"{file.relative_to(REPOSITORY)}: expected a link to a file of the repository, got {link}")
        gather(target, sources)
        return url._replace(path=os.path.relpath(sources / place(target), copy.parent)).geturl()

    if file.suffix == ".md":
        copy.write_text(convert(file.read_text(), relink))
    elif not is_image(file):
        language = file.suffix[1:] or "text"
        copy.write_text(f"# `{file.relative_to(REPOSITORY)}`\n\n`````{language}\n{file.read_text()}\n`````\n")


def write_pages(sources: Path) -> Navigation:
    """A section for each folder of docs/. Pages follow the README's tables, and those that it lacks come last."""
    readme = README.read_text()
    listed = {REPOSITORY / link: index for index, link in enumerate(re.findall(r"\]\(([^)#]+)\)", readme))}
    sections: dict[str, list[str]] = {}
    pages = [*DOCS.rglob("*.md"), *REPOSITORY.glob("*.md")]
    for page in sorted(pages, key=lambda page: (listed.get(page, sys.maxsize), page)):
        gather(page, sources)
        if page != README:
            sections.setdefault(place(page).parent.name.title() or "Project", []).append(str(place(page)))
    return [{title: sections[title]} for title in sorted(sections, key=lambda title: title == "Project")]


def write_web_api(sources: Path) -> Navigation:
    """A section for each entry point, with a page for each name that it exports."""
    api = sources / "api"
    typedoc = MANUAL / "node_modules/.bin/typedoc"
    subprocess.run([typedoc, "--options", MANUAL / "typedoc.json", "--out", api], check=True)
    (api / "index.md").unlink()
    for page in api.rglob("*.md"):
        page.write_text(convert(page.read_text(), lambda link: link))
    navigation = []
    for index in sorted(api.rglob("index.md"), key=lambda page: page.parent):
        names = [page for page in index.parent.glob("*/*.md") if page.name != index.name]
        pages = [str(page.relative_to(sources)) for page in (index, *sorted(names, key=lambda page: page.stem.lower()))]
        navigation.append({str(index.parent.relative_to(api)): pages})
    return navigation


def write_python_api(sources: Path) -> Navigation:
    """A page that mkdocstrings fills from the package's source."""
    (sources / "api/python.md").write_text("# kiln_onnx\n\n::: kiln_onnx\n")
    return [{"kiln_onnx (Python)": "api/python.md"}]


def write_theme(sources: Path) -> None:
    shutil.copy(MANUAL / "manual.css", sources)
    shutil.copy(REPOSITORY / "site/icon.svg", sources)
    colours = re.findall(r"^:root \{.*?\}", (REPOSITORY / "site/style.css").read_text(), re.DOTALL | re.MULTILINE)
    (sources / "colours.css").write_text(colours[0])


def main() -> None:
    version = json.loads((REPOSITORY / "package.json").read_text())["version"]
    with tempfile.TemporaryDirectory() as folder:
        sources, config = Path(folder, "docs"), Path(folder, "mkdocs.yml")
        guide, *others = write_pages(sources)
        api = {"API": write_web_api(sources) + write_python_api(sources)}
        write_theme(sources)
        navigation = [{"Demos": "../index.html"}, {"Overview": "index.md"}, guide, api, *others]
        settings = {"INHERIT": str(MANUAL / "zensical.yml"), "site_name": f"Kiln {version}", "nav": navigation}
        config.write_text(json.dumps(settings))
        zensical = [sys.executable, "-m", "zensical", "build", "--strict"]
        subprocess.run(zensical, cwd=folder, env={**os.environ, "PYTHONPATH": str(REPOSITORY / "python")}, check=True)
        # These need the site's address.
        unserved = shutil.ignore_patterns("404.html", "sitemap.xml*")
        shutil.copytree(Path(folder, "site"), sys.argv[1], dirs_exist_ok=True, ignore=unserved)


if __name__ == "__main__":
    main()
