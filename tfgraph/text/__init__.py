"""The tokenisers behind `Tokenize`, and the templates and turns behind `Chat`."""
