"""From whatever people have to one dataset, in a straight line that names no format.

`files` lists a source, `choose` groups its files into datasets by their names, `offers` asks the
formats what those hold, `plan` says what each array is, and `build` makes the tables. One rule, in
`belonging`, serves for files and arrays alike. `account` finds what was ignored by subtraction, and
`opening` runs it all, and tries each piece of advice before it is given.
"""
