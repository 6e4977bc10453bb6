"""The file formats. Each parser is a stream of pieces, which `read` and `ingest` both consume."""
