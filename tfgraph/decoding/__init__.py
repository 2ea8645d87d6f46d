"""What `Decode` reads: images, masks, WAV clips and tensors, from their bytes."""
