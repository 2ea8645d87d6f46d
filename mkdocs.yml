site_name: tfgraph
site_dir: build/site
# So that its links also work from a folder, without a server.
use_directory_urls: false
strict: true
hooks: [docs/site_hooks.py]
watch: [README.md, CHANGELOG.md, examples, tfgraph]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: mkdocs
  # It would load from another host. Pygments colours the code instead.
  highlightjs: false
  nav_style: dark
  navigation_depth: 3

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/site_hooks.py:ForReaders]
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

# The paths start at the repository's root.
nav:
  - Start:
      - Overview: README.md
      - docs/tutorial.md
      - docs/installing.md
      - docs/migrating.md
  - Tables:
      - docs/tables.md
      - docs/fitting.md
      - docs/series.md
      - docs/recipes.md
  - Text:
      - docs/text.md
      - docs/chats.md
      - docs/token-labels.md
  - Images and audio:
      - docs/folders.md
      - docs/images.md
      - docs/augmenting.md
      - docs/boxes.md
      - docs/photos.md
      - docs/audio.md
  - Training and serving:
      - docs/reading.md
      - docs/splits.md
      - docs/steps.md
      - docs/batching.md
      - docs/training.md
      - docs/monitoring.md
      - docs/export.md
      - docs/writing.md
      - docs/scaling.md
      - docs/clusters.md
      - docs/graph-functions.md
  - Reference:
      - docs/api.md
      - docs/signatures.md
      - docs/commands.md
      - docs/errors.md
      - examples/README.md
      - docs/native-ops.md
      - docs/performance.md
      - docs/architecture.md
      - CHANGELOG.md
not_in_nav: |
  /examples/*.md
  /saved_models/README.md
  /LICENSE.md
