"""The workbench: the library's jobs in a browser, for one person and one folder."""
