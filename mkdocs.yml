site_name: summonr
site_description: A coding agent that you import
nav:
  - index.md
  - Basics:
      - sdk.md
      - command-line.md
      - terminal.md
      - notebooks.md
      - editors.md
      - testing.md
  - Getting work done:
      - goals.md
      - ci.md
      - workflows.md
      - worktrees.md
      - teams.md
      - fleets.md
  - Staying safe:
      - undo.md
      - sessions.md
      - safety.md
      - sandbox.md
  - Models:
      - models.md
      - sign-in.md
      - claude-code.md
      - embedded.md
      - classify.md
  - Extensions:
      - extending.md
      - hooks.md
      - mcp.md
      - plugins.md
      - language-servers.md
  - Measuring:
      - performance.md
      - tracing.md
      - benchmarks.md
  - Reference:
      - api.md
      - commands.md
      - settings.md
      - tools.md
      - context.md
      - wires.md
      - journal.md
      - architecture.md
theme:
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_if_no_docstring: true
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]
