"""Made-up histories of a project, told to the real code that judges, retries and merges."""
