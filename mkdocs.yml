site_name: mveb-sdk
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [docs/build_site.py]
extra_css: [docs/site.css]
watch: [mveb_sdk]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # which would come from another host
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - admonition
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search:
      separator: '[\s,:.()`=]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            docstring_section_style: spacy
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            inherited_members: [replace]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

nav:
  - README.md
  - Guides:
      - docs/guides/choose-a-model.md
      - docs/guides/gate-a-release.md
      - docs/guides/write-an-adapter.md
      - docs/guides/run-mveb.md
      - docs/guides/training.md
      - docs/guides/publish-a-model.md
  - Manual:
      - docs/commands.md
      - docs/python.md
      - docs/tables.md
      - docs/scoring.md
      - docs/models.md
      - docs/media.md
      - docs/formats.md
      - docs/performance.md
      - docs/verification.md
  - Python reference:
      - docs/reference/evaluating.md
      - docs/reference/tasks.md
      - docs/reference/results.md
      - docs/reference/training.md
      - docs/reference/encoders.md
      - docs/reference/plugins.md
      - docs/reference/kit.md
      - docs/reference/testing.md
      - docs/reference/families.md
      - docs/reference/ranking.md
  - Adapters:
      - adapters/audio-visual/README.md
      - adapters/binding/README.md
      - adapters/generative-mllm/README.md
      - adapters/mllm-embedding/README.md
      - adapters/mteb/README.md
      - adapters/self-supervised/README.md
      - adapters/video-text/README.md
  - Examples:
      - examples/annotations/README.md
      - examples/mveb-adapter-speech/README.md
      - examples/mveb-adapter-timm/README.md
      - examples/mveb-family-regression/README.md
  - Project:
      - CHANGELOG.md
      - CONTRIBUTING.md
