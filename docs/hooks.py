"""MkDocs hooks: the site takes its front page from the README, and its command reference from `--help`."""

from pathlib import Path

import typer
from mkdocs.structure.files import File
from typer.testing import CliRunner

from geoseg.cli import app

ROOT = Path(__file__).parents[1]
FROM_ROOT = {"index.md": "README.md", "CHANGELOG.md": "CHANGELOG.md", "CITATION.cff": "CITATION.cff"}


def on_files(files, config):
    for page, source in FROM_ROOT.items():
        text = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "commands.md":
        return markdown
    return "\n\n".join([markdown, *help_sections(typer.main.get_command(app))])


def help_sections(group, *names):
    for name, command in group.commands.items():
        words = [*names, name]
        if hasattr(command, "commands"):
            yield from help_sections(command, *words)
        else:
            shown = CliRunner().invoke(app, [*words, "--help"], prog_name="geoseg", catch_exceptions=False)
            yield f"## geoseg {' '.join(words)}\n\n```text\n{shown.output}```"
