"""The official NanoFold forms of a data set: its arrays, as npz files and as Parquet."""
