"""Sphinx's settings for the manual's site, which `make docs` builds.

The source folder is the repository itself, so each page's relative links work both there and on the site.
"""

import base64
import re
from pathlib import Path

import jupytext

ROOT = Path(__file__).parents[1]
CONTENTS = {
    "The app": ["app/README", "app/tutorial", "app/guide", "app/teaching"],
    "lrd": ["lrd/README", "lrd/tutorial", "lrd/your-network", "lrd/models", "lrd/training"],
    "utpa_sim": [
        "utpa_sim/README",
        "utpa_sim/tutorial-thermometer",
        "utpa_sim/tutorial-concrete",
        "utpa_sim/measurements",
        "utpa_sim/rare-events",
        "utpa_sim/gaussian-processes",
        "utpa_sim/formulas",
    ],
    "Reference": ["reference/lrd", "reference/utpa_sim", "reference/commands", "your-files", "formats"],
    "Evidence": ["benchmarks", "results"],
    "The project": ["../CHANGELOG", "../CONTRIBUTING", "architecture", "../assets/CREDITS"],
}

project = html_title = "Uncertainty Lab"
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "assets/CREDITS.md", "docs/**"]
exclude_patterns = [".*", "site"]  # So that they are not even searched.
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinxcontrib.programoutput"]
myst_heading_anchors = 3
smartquotes = False  # They would turn an option's -- into a dash.

default_role = "literal"  # Docstrings put code in single backticks.
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = False
html_copy_source = False


def notebook_of(page):
    """A tutorial as a notebook that stands alone, with no link or picture outside it."""
    notebook = jupytext.read(page)
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    for cell in notebook.cells:
        if cell.cell_type != "markdown":
            continue
        for markup, path in re.findall(r"(!\[.*?\]\((.*?)\))", cell.source):
            picture = page.parent / path
            if f'savefig("{picture.name}"' in page.read_text("utf-8"):  # The notebook draws this one itself.
                cell.source = cell.source.replace(markup, "").strip()
                continue
            encoded = base64.b64encode(picture.read_bytes()).decode()
            cell.setdefault("attachments", {})[picture.name] = {"image/png": encoded}
            cell.source = cell.source.replace(path, f"attachment:{picture.name}")
        cell.source = re.sub(r"\[([^]]*)\]\((?!attachment:|https:).*?\)", r"\1", cell.source)
    return notebook


def add_contents_and_notebooks(app, name, source):
    """Add what only the site can show, so that the pages stay plain Markdown."""
    page = ROOT / f"{name}.md"
    if name == root_doc:
        for caption, pages in CONTENTS.items():
            entries = "\n".join(f"docs/{page}" for page in pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"
    elif page.stem.startswith("tutorial"):
        path = Path(app.doctreedir) / f"{page.parent.name}-{page.stem}.ipynb"
        jupytext.write(notebook_of(page), path)
        link = f"{{download}}`Download this tutorial as a notebook </{path.relative_to(ROOT).as_posix()}>`"
        source[0] = source[0].replace("\n\n", f"\n\n{link}\n\n", 1)


def hide_private_constructor(app, kind, name, thing, options, signature, annotation):
    """A result, whose docstring says which function makes it, is shown without arguments."""
    return ("", None) if kind == "class" and signature and "Made by" in (thing.__doc__ or "") else None


def setup(app):
    app.connect("source-read", add_contents_and_notebooks)
    app.connect("autodoc-process-signature", hide_private_constructor)
