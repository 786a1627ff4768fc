"""The Faust app and the pure step that it runs."""
