# The manual as a site. `mkdocs build` writes it to build/site, and `mkdocs serve` previews it.
# Neither needs the compiled kernels or a network.
site_name: fastclust
site_dir: build/site
strict: true
use_directory_urls: false # so that the pages also open as files
exclude_docs: "*.py"

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: readthedocs # it comes with MkDocs, and so do its fonts
  highlightjs: false # Pygments colours the code during the build
  navigation_depth: 2
  sticky_navigation: false # or the search box scrolls out of sight
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - awesome-nav # reads docs/.nav.yml
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            extensions: [docs/api/verbatim_types.py]
            filters: ["!^_", "!_$"] # a class's docstring lists its fitted attributes
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
