"""Reading the files that people save: arrays, tables and pickles."""
