"""From templates to a search: its statistical model, the exports of that, and limits."""
