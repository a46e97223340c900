"""From whatever people have to one dataset: guess a spec, obey it, and check it.

`scan` lists a source. `layouts` guesses a spec from the listing, unless one is given. `load` makes
the tables that the spec describes, and guesses nothing. `checks` judges the result, and `report`
says what became of each file. `open` runs these in turn.
"""
