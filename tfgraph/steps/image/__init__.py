"""Steps that crop, flip, resize, recolour and mix images, and that move their boxes."""
