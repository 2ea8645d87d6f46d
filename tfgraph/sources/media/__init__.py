"""Photos and clips, each in a file of its own: folders of them, and COCO's annotation files."""
