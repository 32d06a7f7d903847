"""Tables as people save them: CSV, TSV, Parquet and xlsx.

``files`` opens one and finds its header, ``values`` gives each column its type, and ``selection`` picks the
columns of an analysis. What is ambiguous is an error that names the line, the value and the remedy.
A note is saved with the result, so it quotes no id and no value of a row.
"""
