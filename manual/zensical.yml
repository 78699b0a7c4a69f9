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
