"""The HTML report of a model and its data sample; `page.render` is the entry point."""
