"""MkDocs hooks: the front page is the README, and the reference gains what the commands print."""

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
    if page.file.src_uri != "reference.md":
        return markdown
    parts = [markdown, "## Commands"]
    for words in commands(typer.main.get_command(app)):
        parts += [f"### geoseg {' '.join(words)}", printed(*words, "--help")]
    parts += ["## Recipe keys", printed("recipe", "keys"), "## Catalog keys", printed("catalog", "keys")]
    return "\n\n".join(parts)


def commands(group, *names):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, *names, name)
        else:
            yield [*names, name]


def printed(*words):
    shown = CliRunner().invoke(app, words, prog_name="geoseg", catch_exceptions=False)
    return f"```text\n{shown.output}```"
