"""A file for each step, in a folder for each family. A helper's name starts with an underscore."""
