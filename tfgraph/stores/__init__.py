"""File systems that TensorFlow lacks, such as S3, through fsspec. Only a first call imports that."""
