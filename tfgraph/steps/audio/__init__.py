"""Steps for clips of sound."""
