"""General-purpose code: kernels, records, schemas, files and signals."""
