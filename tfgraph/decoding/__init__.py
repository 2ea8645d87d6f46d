"""What `Decode` reads: images, masks, clips and tensors, from their bytes."""
