"""From a program to stock TensorFlow ops."""
