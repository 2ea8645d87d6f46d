"""The tokenisers behind `Tokenize`. Each takes a vector of UTF-8 strings, and gives a list for each."""
