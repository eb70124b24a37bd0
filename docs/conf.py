"""The site's configuration, for Sphinx. `python3 dev.py docs` builds it."""

from importlib import metadata

from chromeball.cli import app

project = html_title = "chromeball"
release = metadata.version("chromeball")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3  # the same anchors as on GitHub, so that links work in both places
default_role = "literal"  # docstrings mark code with single backticks
smartquotes = False  # they would turn an option's two hyphens into a dash

autodoc_default_options = {"members": True, "member-order": "bysource", "special-members": "__call__"}
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
add_module_names = False
napoleon_google_docstring = False
autodoc_preserve_defaults = True
python_maximum_signature_line_length = 110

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


def keep_colons(_sphinx, kind, _name, _object, _options, lines):
    """Napoleon takes what comes before an attribute's first colon for its type, so it is given an empty one."""
    if kind in ("attribute", "property") and lines:
        lines[0] = f": {lines[0]}"


def setup(sphinx):
    sphinx.connect("source-read", add_commands)
    sphinx.connect("include-read", link_to_the_root)
    sphinx.connect("autodoc-process-docstring", keep_colons, priority=400)
