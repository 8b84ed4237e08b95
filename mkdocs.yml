site_name: ocl-dsl
site_description: Triton-style tile kernels and a PyTorch device for any OpenCL GPU
site_dir: build/site
strict: true
use_directory_urls: false # So that the built site can be read from a folder.

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

nav:
  - Overview: index.md
  - Getting started:
      - Installing: install.md
      - Running your model: models.md
      - Language models: language-models.md
      - Tutorial: tutorial.md
      - Troubleshooting: troubleshooting.md
  - Kernels:
      - The language: language.md
      - Porting from Triton: porting.md
      - Tuning: tuning.md
  - PyTorch:
      - The device and the op library: pytorch.md
      - torch.compile: compile.md
      - Distributed training: distributed.md
      - From C++: cpp.md
      - What the import changes: patches.md
  - Reference:
      - Host API: api.md
      - Language API: api-language.md
      - Supported ops: operators.md
      - Devices: devices.md
      - Performance: performance.md
      - Glossary: glossary.md
  - Development:
      - Architecture: architecture.md
      - Contributing: contributing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that a link works both there and on the site.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # Read the source, and never import it.
            heading_level: 3
            separate_signature: true
            show_signature_annotations: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
