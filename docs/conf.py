"""The site's configuration, for Sphinx. `python3 dev.py docs` builds it."""

from importlib import metadata

from chromeball.cli import app

project = html_title = "chromeball"
release = metadata.version("chromeball")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3  # the same anchors as on GitHub, so that links work in both places
default_role = "literal"  # docstrings mark code with single backticks
smartquotes = False  # they would turn an option's two hyphens into a dash

autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
python_maximum_signature_line_length = 90

html_theme = "furo"
html_show_copyright = False


def add_commands(_sphinx, page, source):
    """The commands' page goes on with their help. Cyclopts' own directive fails on nested commands."""
    if page == "reference/commands":
        generated = app.generate_docs("markdown")
        source[0] += "\n" + generated[generated.index("**Commands**") :]


def link_to_the_root(_sphinx, _path, _page, source):
    """The README's links to its neighbours lead elsewhere in the site."""
    source[0] = source[0].replace("](CHANGELOG.md)", "](changelog.md)").replace("](LICENSE)", "](../LICENSE)")


def setup(sphinx):
    sphinx.connect("source-read", add_commands)
    sphinx.connect("include-read", link_to_the_root)
