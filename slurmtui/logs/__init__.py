"""Finding, reading, following and searching the logs of a job."""
