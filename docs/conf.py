"""Sphinx's settings. The build runs the examples, and fetches nothing from the network."""

import inspect
import re
import sys
from pathlib import Path
from typing import Any

from numpydoc.xref import DEFAULT_LINKS
from sphinx.application import Sphinx

import riskbound

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS))  # sphinx-gallery imports example_arguments by name
EXAMPLE_OUTPUT = "../build/examples"  # from the folder of the examples, where they run

project = "riskbound"
release = version = riskbound.__version__
extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
myst_heading_anchors = 3
smartquotes = False  # the quotes in a parameter's type are Python's

# A name in single backticks becomes a link if it is a public one, and is set as code otherwise.
default_role = "py:obj"
autodoc_typehints = "none"  # the docstrings give the types, with their shapes
autodoc_member_order = "groupwise"
toc_object_entries_show_parents = "hide"
maximum_signature_line_length = 110
numpydoc_show_class_members = False
numpydoc_xref_param_type = True
numpydoc_xref_ignore = "all"
# Our own types are links. By default, others would point to sites that this build does not read.
numpydoc_xref_aliases = {name: name for name in DEFAULT_LINKS} | {
    spelling: f"riskbound.{name}"
    for name in riskbound.__all__
    if name[0].isupper()
    for spelling in (name, f"riskbound.{name}")
}
numpydoc_use_plots = True
plot_include_source = True
plot_formats = [("png", 90)]
plot_html_show_formats = plot_html_show_source_link = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"(?<!service)\.py$",
    "reset_argv": "conf.example_arguments",
    "within_subsection_order": "FileNameSortKey",
    "default_thumb_file": str(DOCS / "img" / "script.png"),
    "abort_on_example_error": True,
    "download_all_examples": False,
    "notebook_extensions": set(),
    "write_computation_times": False,
    "min_reported_time": 3600,
    "show_signature": False,
}

html_theme = "pydata_sphinx_theme"
html_title = f"riskbound {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = html_show_sourcelink = False
html_sidebars: dict[str, list[str]] = {"index": [], "glossary": []}
html_theme_options = {"navbar_align": "left", "show_toc_level": 2, "header_links_before_dropdown": 6}


def example_arguments(settings: dict[str, Any], script: dict[str, Any]) -> list[str]:
    """The folder for the examples' own files, which would otherwise land beside their source."""
    return [EXAMPLE_OUTPUT]


def skip_member(app: Sphinx, what: str, name: str, member: Any, skip: bool, options: Any) -> bool | None:
    """Keeps the methods and properties that riskbound offers to users. Fields are listed under Attributes."""
    if what != "class":
        return None
    function = getattr(member, "fget", getattr(member, "__func__", member))
    ours = inspect.isfunction(function) and function.__module__.startswith("riskbound.")
    return not ours or name.startswith("_") or name in ("arguments", "band_of_rows", "scorer")


def hide_constructor(app: Sphinx, what: str, name: str, item: Any, *_: Any) -> tuple[str, None] | None:
    """A class that documents no parameters is one that users receive, and never construct."""
    return ("", None) if what == "class" and "Parameters\n" not in (item.__doc__ or "") else None


def link_to_gallery(app: Sphinx, page: str, source: list[str]) -> None:
    """The pages link to the scripts, so that they also read well in the repository."""
    source[0] = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](gallery/\1.rst)", source[0])


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_member)
    app.connect("autodoc-process-signature", hide_constructor, priority=400)
    app.connect("source-read", link_to_gallery)
