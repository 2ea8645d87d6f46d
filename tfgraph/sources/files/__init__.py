"""Finds the files that a user names, and tells what each is and whether it has changed."""
