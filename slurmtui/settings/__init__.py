"""What users write: the settings file and themes. pydantic is imported only when there is such a file."""
