"""From whatever people have to one dataset, in a straight line.

`scan` lists the files, `choose` and `selection` pick those of one dataset, `plan` says what each
of their arrays is, and `loading` makes the tables. `account` keeps what became of everything.
"""
