"""Tables in text, with one image a row: CSV and its kin, and ARFF."""
