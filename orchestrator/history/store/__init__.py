"""The SQLite file: its tables, and how results get in and out."""
