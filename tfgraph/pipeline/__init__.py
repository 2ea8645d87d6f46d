"""Pipeline and Preprocessor, which users hold."""
