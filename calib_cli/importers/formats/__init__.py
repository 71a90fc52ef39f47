"""One reader for each file format. Each gives tables of named columns and knows nothing of their meaning."""
