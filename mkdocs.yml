site_name: Paribus
use_directory_urls: false  # So that the site can be read from disk.
theme:
  name: mkdocs
  highlightjs: false  # It would come from a CDN. Pygments colours the code instead.
  navigation_depth: 3
extra_css: [site.css]
exclude_docs: "*.py"
hooks: [docs/hooks.py]
watch: [README.md, src]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Jobs: [review.md, deployed.md, policies.md, rules.md, near.md, compare.md, recourse.md, reasons.md, groups.md, audits.md, shortcuts.md, changes.md, images.md, sequences.md, text.md, language-models.md, large-tables.md]
  - Trust: [guarantees.md, models.md, theory.md, experiments.md, benchmarks.md]
  - Reference: [interface.md, reference.md, files.md, architecture.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/hooks.py:RuntimeDocstrings]
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
