"""`ods usage`: shows who reads models and columns."""
