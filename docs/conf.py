"""Build with `sphinx-build docs site`."""

import tmi_xr

project = "tmi_xr"
release = tmi_xr.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["**/.ipynb_checkpoints"]

default_role = "literal"  # docstrings mark code with single backticks
add_module_names = False
autodoc_typehints = "none"
myst_heading_anchors = 3
nb_execution_mode = "auto"  # a tutorial that refresh.py has given outputs is not run again
nb_execution_timeout = 600
nb_execution_in_temp = True
nb_execution_raise_on_error = True

html_theme = "furo"
html_title = project
html_show_copyright = False
