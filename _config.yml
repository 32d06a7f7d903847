title: featrace
author: the featrace contributors
copyright: "2026"
only_build_toc_files: false
exclude_patterns: [_build, .venv, data, downloads, lib, notebooks/live, runs, tests, README.md, "**/_*.md"]

# papermill executes the notebooks, and the book only renders them.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

bibtex_bibfiles: [book/references.bib, book/isic.bib, book/formula.bib]

html:
  home_page_in_navbar: true
  use_multitoc_numbering: false

sphinx:
  config:
    # Jupyter Book's own list less sphinx_thebe, whose script fails on every page, and then the book's.
    extensions:
      - sphinx_togglebutton
      - sphinx_copybutton
      - myst_nb
      - jupyter_book
      - sphinx_comments
      - sphinx_external_toc
      - sphinx_design
      - sphinx_book_theme
      - sphinxcontrib.bibtex
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinxcontrib.katex
      - featrace_book.runner.offline
      - featrace_book.runner.reference
      - featrace_book.runner.terms
    autodoc_member_order: bysource
    autodoc_mock_imports: [accelerate, lightning, pytorch_lightning, timm, torchvision, transformers]
    autodoc_typehints: none
    bibtex_reference_style: author_year
    copybutton_prompt_text: '>>> |\.\.\.(?: |$)'
    copybutton_prompt_is_regexp: true
    html_context: {default_mode: auto} # otherwise the theme logs an error on every page
    html_css_files: [featrace.css]
    html_math_renderer: katex
    html_static_path: [book/_static]
    html_theme_options:
      navbar_persistent: [] # otherwise the menu button is dead at phone width
      use_download_button: false
    katex_css_path: katex/katex.min.css
    myst_heading_anchors: 3
    myst_update_mathjax: false
    nb_output_stderr: remove # such as matplotlib building its font cache
    nb_render_markdown_format: myst # computed prose holds maths too
    suppress_warnings: [mystnb.unknown_mime_type] # plotly's bundle is for JupyterLab; pages take the HTML
