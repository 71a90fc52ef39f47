"""Reading the files that people save: arrays, tables and pickles.

`formats` turns any file into tables of named columns, `parts` finds what each column means, and
`conversion` records the result in format 1. Commands come in through `opening` and `file_sets`.
"""
