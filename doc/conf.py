"""Sphinx settings."""

import skstrategic

project = "skstrategic"
author = "the skstrategic developers"
copyright = f"2027, {author}"
release = skstrategic.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
html_theme = "furo"
default_role = "literal"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator,tuple",
    "exclude-members": ",".join(
        ["get_metadata_routing"]
        + [f"set_{name}_request" for name in ("fit", "partial_fit", "score", "predict_proba")]
    ),
}
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
}
