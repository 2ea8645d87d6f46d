"""What `Decode` reads: images, masks, clips, tensors and dates, from their bytes."""
