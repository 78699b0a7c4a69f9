# build.py adds the name and the navigation.
use_directory_urls: false
extra_css: [colours.css, manual.css]
extra:
  generator: false
  homepage: ../index.html
theme:
  logo: icon.svg
  favicon: icon.svg
  font: false
  palette: { scheme: slate, primary: custom, accent: custom }
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.prune, navigation.sections]
# No more than a forge has, so that a page reads the same in both.
markdown_extensions:
  - attr_list
  - toc: { permalink: true, toc_depth: 3 }
  - pymdownx.escapeall
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            allow_inspection: false
            filters: ["!^_", "^__init__$"]
            members_order: [__all__, source]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
